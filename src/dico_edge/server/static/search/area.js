// Drawing an area on a camera's frame, with a direction of travel, and naming it to use again.
import { queryOf } from "../state/address.js";
import { refresh } from "../state/loading.js";
import { request } from "../state/requests.js";
import { save, useCommand } from "../state/saving.js";
import { may, site } from "../state/site.js";
import { state } from "../state/store.js";
import { tellUndoable } from "../state/toasts.js";
import { BoxDrawing, BoxFields, checkBox } from "../ui/boxes.js";
import { Button, Failure, Message } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { submitted } from "../ui/input.js";
import { html, useState } from "../ui/preact.js";
import { ask } from "./searching.js";

const ARROWS = { left: "←", right: "→", up: "↑", down: "↓" };
const zoneNamed = (name) => site().zones.find((zone) => zone.name === name);
const restore = ({ name, camera, box }) => save({ label: `Area “${name}”`, path: "zones", json: { name, camera, box: box.join() }, reloads: ["site"] });

function areaOf({ zone, camera, direction }) {
  const box = zone.includes(",") ? zone.split(",").map(Number) : [0, 0, 1, 1];
  return { name: "", camera: camera[0] ?? site().cameras[0].camera, box, direction, ...zoneNamed(zone) };
}

export function AreaDialog({ onClose }) {
  const [area, setArea] = useState(() => areaOf(state.address));
  const [frameless, setFrameless] = useState(null);
  const command = useCommand();
  const change = (changes) => setArea({ ...area, ...changes });
  const { camera, box, direction } = area;
  const name = area.name.trim();
  const named = zoneNamed(name);
  const differs = named && (named.camera !== camera || named.box.join() !== box.join());

  function search(zone) {
    checkBox(box);
    ask({ camera: [camera], zone, direction });
    onClose();
  }
  async function nameAndSearch() {
    checkBox(box);
    await request("zones", { json: { name, camera, box: box.join() } });
    refresh("site");
    search(site().cameras.some((each) => each.site) && !named ? `${camera.split("/")[0]}/${name}` : name);
    refresh("search"); // Where only the area's shape has changed, the address has not.
    if (named) tellUndoable(`Replaced the area “${name}”.`, () => restore(named));
  }
  const apply = () => command.run(() => (name && !named ? nameAndSearch() : search(named && !differs ? name : box.join())));
  function unname() {
    save({ label: `Removing the name “${name}”`, path: `zones?${queryOf({ name })}`, method: "DELETE", reloads: ["site"] });
    if (state.address.zone === name) ask({ camera: [named.camera], zone: named.box.join() });
    change({ name: "" });
    tellUndoable(`Removed the name “${name}”.`, () => restore(named));
  }

  const replace = html`<${Button} kind="small" onClick=${() => command.run(nameAndSearch)}>Replace “${name}” and search<//>`;
  return html`<${Dialog} title="Only people who pass through an area" onClose=${onClose}>
    <form class="stack" onSubmit=${submitted(apply)}>
      <div class="row wrap ends">
        <label>Camera <select value=${camera} onChange=${({ target }) => change({ camera: target.value, name: "" })}>
          ${site().cameras.map((each) => html`<option value=${each.camera}>${each.camera}</option>`)}
        </select></label>
        <label>Going <select value=${direction} onChange=${({ target }) => change({ direction: target.value })}>
          <option value="">any way</option>
          ${Object.entries(ARROWS).map(([way, arrow]) => html`<option value=${way}>${way} ${arrow}</option>`)}
        </select></label>
        ${site().zones.map((zone) => html`<${Button} icon="area" aria-pressed=${zone === named} onClick=${() => change(zone)}>${zone.name}<//>`)}
      </div>
      ${frameless === camera ? html`<p class="quiet">There is no picture from this camera to draw on, since nobody has been seen on it.</p>` : html`
        <p class="quiet">Drag over the picture. Somebody counts when their feet or their middle pass through.</p>
        <div class="canvas">
          <img key=${camera} src="api/cameras/frame.jpg?${queryOf({ camera })}" alt="The camera's view" onError=${() => setFrameless(camera)} />
          <${BoxDrawing} box=${box} onChange=${(drawn) => change({ box: drawn })}>${ARROWS[direction]}<//>
        </div>`}
      <div class="row wrap ends">
        <${BoxFields} box=${box} onChange=${(edited) => change({ box: edited })} />
        <label class="grow" hidden=${!may("operator")}>Name, to use it again
          <input value=${area.name} maxlength="100" onInput=${({ target }) => change({ name: target.value })} /></label>
      </div>
      ${differs && may("operator") && html`<${Message} kind="warn" action=${replace}>
        This is not the area that is saved as “${name}”. A search leaves the saved one as it is.<//>`}
      <${Failure} error=${command.error} />
      <div class="row wrap right">
        ${named && may("operator") && html`<${Button} onClick=${unname}>Remove the name<//>`}
        <button class="primary" disabled=${command.isBusy}>Search this area</button>
      </div>
    </form>
  <//>`;
}
