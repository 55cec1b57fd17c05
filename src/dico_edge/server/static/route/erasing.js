// Erasing a whole person, after a look at each of their sightings.
import { go, TO_RESULTS, toggled } from "../state/address.js";
import { refresh } from "../state/loading.js";
import { request } from "../state/requests.js";
import { useCommand } from "../state/saving.js";
import { state, update } from "../state/store.js";
import { tell } from "../state/toasts.js";
import { Button, Crop, Failure, Message } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { html, useState } from "../ui/preact.js";
import { counted, placeAndTime, timeOf } from "../ui/words.js";

const HELD = 409;

function EraseDialog({ onRoute, onClose }) {
  const [shown] = useState(onRoute); // Nobody who joins the route meanwhile is erased unseen.
  const [ids, setIds] = useState(shown.map(({ id }) => id));
  const [holds, setHolds] = useState(null);
  const command = useCommand();
  async function erase() {
    try {
      const { erased } = await request("erase", { json: { ids, even_if_held: Boolean(holds) }, seconds: 120 });
      const left = (list) => list.filter((id) => !ids.includes(id));
      update({ erased: [...state.erased, ...ids] });
      go({ ...TO_RESULTS, like: left(state.address.like), unlike: left(state.address.unlike) }, { replace: true });
      tell(`Erased ${counted(erased, "sighting")}.`);
      refresh("status");
    } catch (error) {
      if (error.status !== HELD) throw error;
      setHolds(error.message);
    }
  }
  return html`<${Dialog} title="Erase this person for good?" onClose=${onClose}>
    <p>Their pictures, clips and notes go from every search and case. This cannot be undone. The recorder's footage stays, and so does anything that was exported.</p>
    <p class="quiet">People are linked within one day only. To find them on other days, search with <b>This is them</b> first.</p>
    <div class="thumbs">${shown.map((seen) => html`<label key=${seen.id} class="thumb choice">
      <input type="checkbox" aria-label=${placeAndTime(seen)} checked=${ids.includes(seen.id)} onChange=${() => (setIds(toggled(ids, seen.id)), setHolds(null))} />
      <${Crop} id=${seen.id} /><b>${seen.camera}</b><span>${timeOf(seen)}</span>
    </label>`)}</div>
    ${holds && html`<${Message} kind="warn" role="alert">Nothing has been erased yet. ${holds}<//>`}
    <${Failure} error=${command.error} />
    <div class="row right">
      <${Button} onClick=${onClose}>Cancel<//>
      <${Button} kind="primary grave" disabled=${!ids.length || command.isBusy} onClick=${() => command.run(erase)}>
        ${holds ? "Erase them all the same" : `Erase ${counted(ids.length, "sighting")}`}<//>
    </div>
  <//>`;
}

export function EraseButton({ onRoute }) {
  const [isOpen, setOpen] = useState(false);
  return html`
    <${Button} kind="small danger" onClick=${() => setOpen(true)}>Erase this person…<//>
    ${isOpen && html`<${EraseDialog} onRoute=${onRoute} onClose=${() => setOpen(false)} />`}`;
}
