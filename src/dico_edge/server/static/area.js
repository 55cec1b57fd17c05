// Drawing an area on a camera's frame, with a direction of travel.
import { address } from "./address.js";
import { request, useAction } from "./server.js";
import { Dialog, Failure, html, submitted, useRef, useState } from "./view.js";
import { inset } from "./words.js";

const WHOLE = [0, 0, 1, 1];
const SIDES = ["Left", "Top", "Right", "Bottom"];
const ARROWS = { left: "←", right: "→", up: "↑", down: "↓" };

function pointOf(event) {
  const { left, top, width, height } = event.currentTarget.getBoundingClientRect();
  return [(event.clientX - left) / width, (event.clientY - top) / height].map((share) => Math.round(100 * Math.min(1, Math.max(0, share))) / 100);
}

export function AreaDialog({ site, onNamed, onChosen, onClose }) {
  const state = address.get();
  const named = site.zones.find((zone) => zone.name === state.zone);
  const [camera, setCamera] = useState(named?.camera ?? state.camera[0] ?? site.cameras[0].camera);
  const [box, setBox] = useState(named?.box ?? (state.zone.includes(",") ? state.zone.split(",").map(Number) : WHOLE));
  const [direction, setDirection] = useState(state.direction);
  const [name, setName] = useState(named?.name ?? "");
  const corner = useRef(null);
  const action = useAction();
  const [frameless, setFrameless] = useState(null);
  const shown = frameless !== camera;

  function draw(event) {
    if (!corner.current) return;
    const [[x, y], [across, down]] = [corner.current, pointOf(event)];
    if (x !== across && y !== down) setBox([Math.min(x, across), Math.min(y, down), Math.max(x, across), Math.max(y, down)]);
  }
  const begin = (event) => ((corner.current = pointOf(event)), event.currentTarget.setPointerCapture(event.pointerId));
  const unname = () => action.run(() => request(`zones?${new URLSearchParams({ name })}`, { method: "DELETE" }).then(() => (setName(""), onNamed())));
  const apply = () => action.run(async () => {
    if (box[0] >= box[2] || box[1] >= box[3]) throw new Error("The area is empty. Left must be less than right, and top than bottom.");
    if (name.trim()) await request("zones", { json: { name: name.trim(), camera, box: box.join() } }).then(onNamed);
    onChosen({ camera: [camera], zone: name.trim() || box.join(), direction });
  });

  return html`<${Dialog} title="Only people who pass through an area" onClose=${onClose}>
    <form onSubmit=${submitted(apply)}>
      <div class="row wrap">
        <label>Camera <select value=${camera} onChange=${(event) => (setCamera(event.target.value), setName(""))}>
          ${site.cameras.map((each) => html`<option value=${each.camera}>${each.camera}</option>`)}
        </select></label>
        <label>Going <select value=${direction} onChange=${(event) => setDirection(event.target.value)}>
          <option value="">any way</option>
          ${Object.entries(ARROWS).map(([way, arrow]) => html`<option value=${way}>${way} ${arrow}</option>`)}
        </select></label>
        ${site.zones.map((zone) => html`
          <button type="button" onClick=${() => (setCamera(zone.camera), setBox(zone.box), setName(zone.name))}>${zone.name}</button>`)}
      </div>
      <p class="quiet">${shown ? "Drag over the frame. Somebody counts when their feet or their middle pass through." : "There is no frame of this camera to draw on. One is stored with each sighting."}</p>
      ${shown && html`<div class="canvas drawing" onPointerDown=${begin} onPointerMove=${draw} onLostPointerCapture=${() => (corner.current = null)}>
        <img key=${camera} src="api/cameras/frame.jpg?${new URLSearchParams({ camera })}" alt="The camera's view" draggable=${false}
          onError=${() => setFrameless(camera)} />
        <i class="area" style=${inset(box)}>${ARROWS[direction]}</i>
      </div>`}
      <div class="row wrap ends">
        ${SIDES.map((side, place) => html`<label>${side} % <input type="number" min="0" max="100" step="any" required value=${+(100 * box[place]).toFixed(2)}
          onChange=${(event) => setBox(box.with(place, event.target.value / 100))} /></label>`)}
        <label class="grow">Name, to use it again <input value=${name} maxlength="100" onInput=${(event) => setName(event.target.value)} /></label>
        ${site.zones.some((zone) => zone.name === name) && html`<button type="button" onClick=${unname}>Remove the name</button>`}
        <button class="main" disabled=${action.busy}>Search this area</button>
      </div>
      <${Failure} error=${action.error} />
    </form>
  <//>`;
}
