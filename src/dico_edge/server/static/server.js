// Requests. Each has a time limit, and each answer stays tied to what was asked.
import { shared, useEffect, useState } from "./view.js";

const SECONDS = 30;
export const locked = shared(false);
export const recoveries = shared(0); // How often the server has come back. Whatever failed is then asked for again.

// `read` takes the response, and counts towards the time limit.
export async function request(path, { method, json, body, seconds = SECONDS, signal, read } = {}) {
  const stopper = new AbortController();
  const timer = setTimeout(() => stopper.abort(), 1000 * seconds);
  signal?.addEventListener("abort", () => stopper.abort());
  const options = { method: method ?? (json || body ? "POST" : "GET"), body, signal: stopper.signal };
  if (json) Object.assign(options, { body: JSON.stringify(json), headers: { "Content-Type": "application/json" } });
  let response, detail;
  try {
    response = await fetch(`api/${path}`, options);
    if (response.ok) return response.status === 204 ? null : await (read ? read(response) : response.json());
    detail = (await response.json().catch(() => ({}))).detail;
  } catch {
    const late = `The server gave no answer in ${seconds} seconds.`;
    throw new Error(stopper.signal.aborted ? late : "The server does not answer. Is it still running?");
  } finally {
    clearTimeout(timer);
  }
  if (response.status === 401) locked.set(true);
  throw new Error(detail ?? `The server failed, with status ${response.status}.`);
}

// The answer of `load(signal)`, asked for again when `key` or `version` changes. A null key asks for nothing.
// While another is on its way the last value stays, and `stale` says whether that was of another key.
export function useAnswer(key, load, version) {
  const [answer, setAnswer] = useState({});
  const [tries, setTries] = useState(0);
  const retry = () => (setAnswer({}), setTries((count) => count + 1));
  useEffect(() => {
    if (key === null) return;
    const stopper = new AbortController();
    const settle = (outcome) => stopper.signal.aborted || setAnswer({ key, ...outcome });
    load(stopper.signal).then((value) => settle({ value }), (error) => settle({ error }));
    return () => stopper.abort();
  }, [key, version, tries]);
  useEffect(() => void (answer.error && retry()), [recoveries.use()]);
  const stale = answer.key !== key;
  return { value: answer.value, error: stale ? null : answer.error, stale, retry, set: (value) => setAnswer({ key, value }) };
}

// Something that the operator sets going: `run(work)` tracks it, and keeps its failure until the next.
export function useAction() {
  const [state, setState] = useState({});
  useEffect(() => setState((now) => (now.error ? {} : now)), [recoveries.use()]);
  async function run(work) {
    setState({ busy: true });
    try {
      await work();
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return { ...state, run };
}

export const pictureOf = (id, kind = "crop") =>
  `api/sightings/${encodeURIComponent(id)}/${kind}.jpg${recoveries.get() ? `?after=${recoveries.get()}` : ""}`;
