// HTTP. Every request has a time limit, and every failure has a message that an operator can read.
import { plain } from "../ui/messages.js";
import { state, update } from "./store.js";

const SECONDS = 30;
const PROXY_FAILURES = [502, 503, 504];

export class RequestError extends Error {
  // `status` is undefined if no answer came.
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  // Whether the server has understood the request and turned it down, so that repeating it is of no use.
  get isRefusal() {
    return this.status >= 400 && this.status < 500 && this.status !== 401;
  }
}

// For the audit log.
function whyHeaders() {
  const given = Object.entries({ "Dico-Reason": state.address.reason, "Dico-Case": state.address.case }).filter(([, text]) => text);
  return Object.fromEntries(given.map(([name, text]) => [name, encodeURIComponent(text)]));
}

// Two sites may have cameras of one name. So the page knows each as SITE/CAMERA, which is also how it is asked for.
const withSiteInCamera = (_, value) => (value?.site && typeof value.camera === "string" ? { ...value, camera: `${value.site}/${value.camera}` } : value);

// Gives the answer's JSON, or with `blob` its bytes.
export async function request(path, { method, json, body, blob = false, seconds = SECONDS, signal } = {}) {
  const stopper = new AbortController();
  const timer = setTimeout(() => stopper.abort(), 1000 * seconds);
  const stop = () => stopper.abort();
  signal?.addEventListener("abort", stop);
  const headers = { ...whyHeaders(), ...(json && { "Content-Type": "application/json" }) };
  const options = { method: method ?? (json || body ? "POST" : "GET"), body: json ? JSON.stringify(json) : body, headers, signal: stopper.signal };
  let response, detail;
  try {
    response = await fetch(`api/${path}`, options);
    if (response.status === 204) return null;
    if (response.ok) return blob ? await response.blob() : JSON.parse(await response.text(), withSiteInCamera);
    detail = (await response.json().catch(() => ({}))).detail;
  } catch {
    if (stopper.signal.aborted) throw new RequestError(`The server gave no answer in ${seconds} seconds.`);
    update({ interrupted: true });
    throw new RequestError("The server does not answer.");
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", stop);
  }
  if (response.status === 401) update({ locked: true });
  if (PROXY_FAILURES.includes(response.status)) update({ interrupted: true });
  throw new RequestError(detail ? plain(detail) : `The server failed, with status ${response.status}.`, response.status);
}

// A template tag for a path, which escapes each value: path`cases/${id}`.
export const path = (pieces, ...values) => String.raw({ raw: pieces }, ...values.map(encodeURIComponent));

// The server names its files from its own root, and a proxy may serve the page below another.
export const fileAddress = (address) => address.replace(/^\//, "");
