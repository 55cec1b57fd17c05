// Keeping up with the gallery: whether the server answers, how indexing goes, and what has been erased.
import { address, go, HOLD_IDS } from "./address.js";
import { CameraStates, health, Problems } from "./health.js";
import { recoveries, request } from "./server.js";
import { html, shared, useEffect } from "./view.js";
import { counted } from "./words.js";

const POLL_SECONDS = 3;
const PATIENCE_SECONDS = 10;
const MOST_CHECKED = 2500; // Ids in one request's body.
export const status = shared({});
export const erased = shared(new Set());
export const notice = shared("");

export function useStatus() {
  useEffect(() => {
    let timer;
    let stopped = false;
    async function poll() {
      const before = status.get();
      const [now, well] = await Promise.all([
        request("status", { seconds: PATIENCE_SECONDS }).catch((error) => ({ ...before, error })),
        request("health", { seconds: PATIENCE_SECONDS }).catch(() => ({})),
      ]);
      if (stopped) return;
      health.set(well);
      if (JSON.stringify(now) !== JSON.stringify(before)) status.set(now);
      if (before.error && !now.error) recoveries.set(recoveries.get() + 1);
      timer = setTimeout(poll, 1000 * POLL_SECONDS);
    }
    poll();
    return () => ((stopped = true), clearTimeout(timer));
  }, []);
  return status.use();
}

function forget(gone) {
  const fresh = gone.filter((id) => !erased.get().has(id));
  if (fresh.length) {
    erased.set(new Set([...erased.get(), ...fresh]));
    notice.set(`${counted(fresh.length, "sighting")} on this page ${fresh.length === 1 ? "has" : "have"} been erased, or expired, and gone from it.`);
  }
  const state = address.get();
  go(Object.fromEntries(HOLD_IDS.map((name) => [name, state[name].filter((id) => !gone.includes(id))])), { replace: true });
}

// Notices when any of these is erased. A check that fails is made again when the server is back.
export function useErasureOf(ids) {
  useEffect(() => {
    for (let start = 0; start < ids.length; start += MOST_CHECKED) {
      request("gone", { json: { ids: ids.slice(start, start + MOST_CHECKED) } }).then((gone) => gone.length && forget(gone), () => {});
    }
  }, [status.use().revision, recoveries.use(), ids.join()]);
}

function Indexing({ running, waiting, done_in_run: done }) {
  const files = `${done} of ${counted(done + waiting, "file")}`;
  const isWatched = health.use().cameras?.some((camera) => camera.state !== "unwatched");
  if (!running) return waiting > 0 && html`<p class="warn" id="indexing">Indexing stopped after ${files}. The rest is not searched until it is run again.</p>`;
  if (!waiting) return !isWatched && html`<p class="info" id="indexing">Footage is being added.</p>`;
  return html`<p class="info" id="indexing"><progress value=${done} max=${done + waiting} /> Indexing: ${files} done.</p>`;
}

export function Banners() {
  const [{ error, indexing }, text] = [status.use(), notice.use()];
  return html`<div class="banners">
    <div role="status">
      ${error ? html`<p class="bad" id="offline">${error.message} This page keeps trying.</p>` : html`<${Problems} />${indexing && html`<${Indexing} ...${indexing} />`}`}
      ${text && html`<p class="warn" id="notice">${text} <button onClick=${() => notice.set("")}>OK</button></p>`}
    </div>
    ${!error && html`<${CameraStates} />`}
  </div>`;
}
