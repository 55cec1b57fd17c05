// Modal dialogs, and the toast, which must be inside an open dialog to be seen and pressed.
import { state, update } from "../state/store.js";
import { closeToast } from "../state/toasts.js";
import { Button, IconButton } from "./controls.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "./preact.js";

const TOAST_SECONDS = 10;

export function Toast() {
  const { toast } = state;
  const [heldToast, hold] = useState(null); // The pointer or the focus is on it.
  useEffect(() => {
    const timer = toast && !toast.isFailure && heldToast !== toast && setTimeout(closeToast, 1000 * TOAST_SECONDS);
    return () => clearTimeout(timer);
  }, [toast, heldToast]);
  const [enter, leave] = [() => hold(toast), () => hold(null)];
  return html`<div class="toasts" role="status">${toast && html`
    <div class="toast ${toast.isFailure ? "bad" : ""}" onPointerEnter=${enter} onPointerLeave=${leave} onFocusIn=${enter} onFocusOut=${leave}>
      <p>${toast.text}</p>
      ${toast.action && html`<${Button} onClick=${() => (closeToast(), toast.action.run())}>${toast.action.label}<//>`}
      <${IconButton} icon="cross" label="Close this message" onClick=${closeToast} />
    </div>`}
  </div>`;
}

export function Dialog({ title, kind = "", onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const [node, opener] = [dialog.current, document.activeElement];
    node.showModal();
    update({ openDialogs: state.openDialogs + 1, toast: null });
    return () => {
      node.close();
      opener?.focus({ preventScroll: true });
      update({ openDialogs: Math.max(0, state.openDialogs - 1) });
    };
  }, []);
  return html`<dialog ref=${dialog} class=${kind} aria-label=${title} onClose=${onClose}>
    <header><h2>${title}</h2><${IconButton} icon="cross" label="Close" kind="plain" onClick=${onClose} /></header>
    <div class="stack">${children}</div>
    <${Toast} />
  </dialog>`;
}
