// The panel of filters: cameras, an area and a period.
import { toggled } from "../state/address.js";
import { site } from "../state/site.js";
import { state } from "../state/store.js";
import { tell } from "../state/toasts.js";
import { Button, IconButton } from "../ui/controls.js";
import { html, useRef } from "../ui/preact.js";
import { ask, setTyped, typed } from "./searching.js";

const PERIODS = {
  "Any time": { since: "", until: "", between: "" },
  "Last hour": { since: "1h ago", until: "" },
  Today: { since: "today", until: "" },
  Yesterday: { since: "yesterday", until: "yesterday" },
};

export const countFilters = ({ camera, zone, direction, since, until, between }) =>
  [camera.length, zone || direction, since || until || between].filter(Boolean).length;

const TimeField = ({ name, label, example }) => html`<label>${label}
  <input name=${name} value=${typed(name)} placeholder=${example} autocomplete="off" onInput=${({ target }) => setTyped(name, target.value)} /></label>`;

function MomentField(field) {
  const picker = useRef();
  const picked = ({ target }) => target.value && ask({ [field.name]: target.value.replace("T", " ") });
  return html`<div class="moment">
    <${TimeField} ...${field} />
    <${IconButton} icon="calendar" label="Pick ${field.name} from a calendar" onClick=${() => picker.current.showPicker()} />
    <input ref=${picker} type="datetime-local" class="unseen" tabindex="-1" aria-hidden="true" onChange=${picked} />
  </div>`;
}

// An area belongs to the frame that it was drawn on, so other cameras cannot have it.
function chooseCameras(camera) {
  const { zone, direction, camera: before } = state.address;
  ask(zone ? { camera, zone: "", direction: "" } : { camera });
  if (zone) tell("The area was taken off, since it belongs to one camera.", { label: "Put it back", run: () => ask({ camera: before, zone, direction }) });
}

export function Filters({ onArea }) {
  const { address } = state;
  const { cameras } = site();
  const isChosen = (period) => Object.entries(period).every(([name, value]) => address[name] === value);
  return html`<div id="filters" class="panel">
    <fieldset>
      <legend>Where</legend>
      <div class="row wrap choices">
        <${Button} aria-pressed=${!address.camera.length} onClick=${() => chooseCameras([])}>All cameras<//>
        ${cameras.map(({ camera }) => html`
          <${Button} aria-pressed=${address.camera.includes(camera)} onClick=${() => chooseCameras(toggled(address.camera, camera))}>${camera}<//>`)}
      </div>
      <${Button} icon="area" disabled=${!cameras.length} onClick=${onArea}>Area or direction…<//>
    </fieldset>
    <fieldset>
      <legend>When</legend>
      <div class="row wrap choices">${Object.entries(PERIODS).map(([label, period]) => html`
        <${Button} aria-pressed=${isChosen(period)} onClick=${() => ask(period)}>${label}<//>`)}
      </div>
      <div class="row wrap ends times">
        <${MomentField} name="since" label="Since" example="yesterday 18:00" />
        <${MomentField} name="until" label="Until" example="06:00" />
        <${TimeField} name="between" label="Hours" example="1-3pm each day" />
      </div>
    </fieldset>
  </div>`;
}
