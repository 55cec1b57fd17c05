// Requests, and building the page from nodes so that text always stays text.

export const $ = (selector) => document.querySelector(selector);

export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function tell(node, text, kind = "") {
  node.textContent = text;
  node.className = kind;
}

let unlocking = null;

function unlock() {
  const dialog = $("#login");
  unlocking ??= new Promise((resolve) => {
    dialog.oncancel = (event) => event.preventDefault();
    dialog.querySelector("form").onsubmit = async (event) => {
      event.preventDefault();
      try {
        await post("session", { token: event.target.token.value });
        dialog.close();
        unlocking = null;
        resolve();
      } catch (error) {
        tell(dialog.querySelector("p"), error.message, "bad");
      }
    };
  });
  if (!dialog.open) dialog.showModal();
  return unlocking;
}

export async function request(path, options = {}) {
  let response;
  try {
    response = await fetch(`api/${path}`, options);
  } catch {
    throw new Error("The server does not answer. Is dico-edge serve still running?");
  }
  if (response.status === 401 && path !== "session") {
    await unlock();
    return request(path, options);
  }
  if (!response.ok) {
    const body = await response.json().catch(() => ({}));
    throw new Error(body.detail ?? `The server answered ${response.status}.`);
  }
  return response;
}

export const get = async (path) => (await request(path)).json();
export const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const cropOf = (hit) => `api/sightings/${hit.id}/crop.jpg`;
export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
export const fileOf = (hit) => hit.source.split("/").pop();

// In the camera's own zone, as its clock read, not the browser's.
export function when(hit) {
  if (hit.time) return hit.time.slice(0, 19).replace("T", " ");
  return hit.kind === "still" ? "time unknown" : `${clock(hit.start)} to ${clock(hit.end)} in file`;
}
