// Telling what the operator means by a click or a key.
import { useLayoutEffect, useRef } from "./preact.js";

const DOUBLE_TAP_MILLISECONDS = 400;
const DOUBLE_TAP_PIXELS = 24;

// The first click of two often takes something away, and the second would then land on whatever took its place.
// So no control on the page acts on the second. Some phones count no clicks, and their taps are timed instead.
export function ignoreDoubleClicks() {
  let lastTap = null;
  let isTouch = false;
  addEventListener("pointerdown", (event) => (isTouch = event.pointerType === "touch"), true);
  addEventListener("click", (event) => {
    if (!event.detail || !event.target.closest("button, a")) return;
    const isNear = lastTap && Math.hypot(event.clientX - lastTap.clientX, event.clientY - lastTap.clientY) < DOUBLE_TAP_PIXELS;
    const isSecond = event.detail > 1 || (isNear && event.timeStamp - lastTap.timeStamp < DOUBLE_TAP_MILLISECONDS);
    lastTap = isTouch ? event : null;
    if (!isSecond) return;
    event.preventDefault();
    event.stopPropagation();
  }, true);
}

export const isTyping = (event) => Boolean(event.target.closest?.("textarea, select, input:not([type=checkbox], [type=radio], [type=range])"));
export const isShortcut = (event) => !(event.ctrlKey || event.metaKey || event.altKey || isTyping(event) || document.querySelector("dialog"));

// Whether the middle of an element is on screen, with nothing over it.
export function isInView(element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(left + width / 2, top + height / 2));
}

// Listens on the window while the calling view is shown.
export function useWindowEvent(kind, handle) {
  const latest = useRef();
  latest.current = handle;
  useLayoutEffect(() => {
    const listener = (event) => latest.current(event);
    addEventListener(kind, listener);
    return () => removeEventListener(kind, listener);
  }, []);
}

export function useShortcut(key, run) {
  useWindowEvent("keydown", (event) => {
    if (event.key !== key || !isShortcut(event)) return;
    event.preventDefault();
    run();
  });
}

// A form's submit handler, which is given its fields by name.
export const submitted = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.target)), event.target);
};
