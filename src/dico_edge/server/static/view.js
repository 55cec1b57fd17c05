// Preact, and the few pieces that every view uses. Values in a template stay text.
import { useEffect, useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { h, render } from "./vendor/preact.js";

export { render, useEffect, useLayoutEffect, useRef, useState };
export const html = htm.bind(h);

// A value that views share. `use` draws the calling view again when it changes.
export function shared(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener({});
    },
    use() {
      const [, redraw] = useState();
      useLayoutEffect(() => (listeners.add(redraw), () => listeners.delete(redraw)), []);
      return value;
    },
  };
}

export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const [node, opener] = [dialog.current, document.activeElement];
    node.showModal();
    return () => (node.close(), opener?.focus());
  }, []);
  return html`<dialog ref=${dialog} aria-label=${title} onClose=${onClose}>
    <div class="row"><h2 class="grow">${title}</h2><button type="button" onClick=${onClose}>Close</button></div>
    ${children}
  </dialog>`;
}

export const Failure = ({ error, retry }) =>
  error && html`<p class="bad" role="alert">${error.message} ${retry && html`<button onClick=${retry}>Try again</button>`}</p>`;

export const submitted = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.target)), event.target);
};

// Whether a key press is a shortcut, and not part of typing.
export const isShortcut = (event) =>
  !(event.ctrlKey || event.metaKey || event.altKey || event.target.closest("dialog, textarea, select, input:not([type=checkbox])"));
