// The one way to read from the server. Each load has a name, and its latest outcome is in `state.loads`.
import { useLayoutEffect, useRef } from "../ui/preact.js";
import { state, update } from "./store.js";

const loaders = new Map();
const setOutcome = (name, outcome) => update({ loads: { ...state.loads, [name]: outcome } });

// Loads one key, one request at a time, so that answers cannot overtake each other.
class Loader {
  #stopper = new AbortController();
  #isRunning = false;
  #isWanted = false;
  #waiting = [];
  #timer;

  constructor(name, key, options) {
    Object.assign(this, { name, key, options });
  }

  // Resolves once a request that began after this call has succeeded, or the load is no longer wanted.
  refresh() {
    const fresh = new Promise((resolve) => this.#waiting.push(resolve));
    this.#run();
    return fresh;
  }

  stop() {
    this.#stopper.abort();
    clearTimeout(this.#timer);
    for (const resolve of this.#waiting) resolve();
  }

  async #run() {
    this.#isWanted = this.#isRunning;
    if (this.#isRunning) return;
    this.#isRunning = true;
    clearTimeout(this.#timer);
    const { signal } = this.#stopper;
    const served = this.#waiting.length;
    const outcome = await this.options.current.load(signal).then((value) => ({ value }), (error) => ({ error }));
    if (signal.aborted) return;
    this.#isRunning = false;
    this.#store(outcome);
    if (!outcome.error) for (const resolve of this.#waiting.splice(0, served)) resolve();
    const seconds = this.options.current.every?.(outcome);
    if (this.#isWanted) this.#run();
    else if (seconds) this.#timer = setTimeout(() => this.#run(), 1000 * seconds);
  }

  // A failure keeps the last value of the same key, so that what is on screen does not vanish under the operator.
  #store({ value, error }) {
    const before = state.loads[this.name];
    const kept = before?.key === this.key ? before : {};
    const isPolled = this.options.current.every && !(value instanceof Blob);
    if (isPolled && !error && !kept.error && JSON.stringify(value) === JSON.stringify(kept.value)) return;
    setOutcome(this.name, { key: this.key, value: error ? kept.value : value, error });
  }
}

export const refresh = (name) => loaders.get(name)?.refresh();
export const loaded = (name) => state.loads[name]?.value;

export function refreshFailed() {
  for (const name of loaders.keys()) if (state.loads[name]?.error) refresh(name);
}

/**
 * Keeps the answer of `load(signal)` in the store while the calling view is shown.
 *
 * It loads when `key` changes, and loads nothing for a null key. It loads the same key again when `version` changes,
 * when the server comes back after a failure, and `every({ value, error })` seconds after each answer.
 *
 * Returns `value` and `error` for this key, `isLoading` until there is either, and the value of the key before as
 * `previous`.
 */
export function useLoad(name, key, load, { version, every } = {}) {
  const options = useRef();
  options.current = { load, every };
  useLayoutEffect(() => {
    if (key === null) return;
    const loader = new Loader(name, key, options);
    loaders.set(name, loader);
    return () => {
      loader.stop();
      if (loaders.get(name) === loader) loaders.delete(name);
    };
  }, [key]);
  useLayoutEffect(() => void refresh(name), [key, version]);
  useLayoutEffect(() => () => setOutcome(name, undefined), []);
  const outcome = state.loads[name];
  const isCurrent = outcome !== undefined && outcome.key === key;
  return {
    value: isCurrent ? outcome.value : undefined,
    error: isCurrent ? outcome.error : undefined,
    previous: outcome?.value,
    isLoading: key !== null && !isCurrent,
    retry: () => refresh(name),
  };
}
