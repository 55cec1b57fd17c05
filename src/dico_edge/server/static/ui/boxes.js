// Boxes in a picture, as [left, top, right, bottom] in fractions of it: showing them, following them and drawing them.
import { html, useRef } from "./preact.js";
import { percent } from "./words.js";

const SIDES = ["Left", "Top", "Right", "Bottom"];
const HOLD_SECONDS = 0.2; // A box stays this long before and after its path.

export const inset = ([left, top, right, bottom]) => ({ inset: [top, 1 - right, 1 - bottom, left].map(percent).join(" ") });

export function checkBox([left, top, right, bottom]) {
  if (left >= right || top >= bottom) throw new Error("The area is empty. Left must be less than right, and top than bottom.");
}

// Where a sighting's path is at a second of its source, or null if the person is not in view.
export function boxAt(path, time) {
  if (time < path[0][0] - HOLD_SECONDS || time > path.at(-1)[0] + HOLD_SECONDS) return null;
  const next = path.findIndex((row) => row[0] > time);
  if (next <= 0) return path.at(next).slice(1);
  const [before, after] = [path[next - 1], path[next]];
  const share = (time - before[0]) / (after[0] - before[0]);
  return before.slice(1).map((side, place) => side + share * (after[place + 1] - side));
}

// Whether two sightings stand apart in one frame, and so cannot be one person.
export function areSideBySide(one, other) {
  if (one.source !== other.source || one.camera !== other.camera) return false;
  return one.path.some(([time, left, top, right, bottom]) => {
    const box = time >= other.start && time <= other.end && boxAt(other.path, time);
    return box && (box[0] > right || box[2] < left || box[1] > bottom || box[3] < top);
  });
}

export function pointOf(event) {
  const { left, top, width, height } = event.currentTarget.getBoundingClientRect();
  const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
  return shares.map((share) => Math.round(100 * Math.min(1, Math.max(0, share))) / 100);
}

// A layer over a picture, on which dragging draws a box.
export function BoxDrawing({ box, onChange, children }) {
  const corner = useRef(null);
  function begin(event) {
    corner.current = pointOf(event);
    event.currentTarget.setPointerCapture(event.pointerId);
  }
  function draw(event) {
    if (!corner.current) return;
    const [[x, y], [across, down]] = [corner.current, pointOf(event)];
    if (x !== across && y !== down) onChange([Math.min(x, across), Math.min(y, down), Math.max(x, across), Math.max(y, down)]);
  }
  return html`<div class="drawing" onPointerDown=${begin} onPointerMove=${draw} onLostPointerCapture=${() => (corner.current = null)}>
    <i class="drawn" style=${inset(box)}>${children}</i>
  </div>`;
}

// A number that is taken as it is typed, and is not rewritten while it is only half typed.
export function NumberField({ label, value, onChange, ...limits }) {
  const field = useRef();
  const isBeingTyped = field.current && document.activeElement === field.current;
  return html`<label>${label} <input ref=${field} type="number" step="any" required ...${limits}
    value=${isBeingTyped ? field.current.value : +value.toFixed(2)} onInput=${({ target }) => onChange(Number(target.value))} /></label>`;
}

// The same box by its numbers, for the keyboard.
export const BoxFields = ({ box, onChange }) => SIDES.map((side, place) => html`
  <${NumberField} label="${side} %" min="0" max="100" value=${100 * box[place]} onChange=${(number) => onChange(box.with(place, number / 100))} />`);
