// What has been taken off a route: putting it back, splitting it off for everybody, and undoing that.
import { go } from "../state/address.js";
import { save } from "../state/saving.js";
import { isErased, may } from "../state/site.js";
import { tellUndoable } from "../state/toasts.js";
import { Button, Crop } from "../ui/controls.js";
import { html } from "../ui/preact.js";
import { counted } from "../ui/words.js";
import { correctRoute } from "./corrections.js";

const RELOADS = ["route", "search"];
const split = (id) => save({ label: "Splitting a sighting off", path: "split", json: { ids: [id] }, reloads: RELOADS });

// The sighting was split from one of the route's people, and rejoining it with any other does nothing.
function rejoin(id, onRoute) {
  for (const other of new Map(onRoute.map((seen) => [seen.person, seen.id])).values()) {
    save({ label: "Undoing a split", path: "rejoin", json: { ids: [id, other] }, reloads: RELOADS });
  }
}

export function Dismissed({ onRoute, dismissed, linked, splitOff }) {
  const parted = splitOff.map((seen) => seen.id);
  const ids = [...new Set([...dismissed, ...parted])].filter((id) => !isErased(id));
  function putBack(id) {
    if (parted.includes(id)) rejoin(id, onRoute);
    if (!onRoute.length) go({ without: dismissed.filter((each) => each !== id) }); // Only a link can dismiss them all.
    else if (dismissed.includes(id)) correctRoute(onRoute, { [id]: null });
  }
  function splitOffNow(id) {
    correctRoute(onRoute, {}); // The route must no longer hang on this sighting.
    split(id);
    tellUndoable("Split off. Nobody's searches will take it for this person.", () => rejoin(id, onRoute));
  }
  return ids.length > 0 && html`<details id="dismissed">
    <summary>${counted(ids.length, "sighting")} dismissed</summary>
    <ol class="rows">${ids.map((id) => html`<li key=${id}>
      <span class="thumb"><${Crop} id=${id} /></span>
      <p class="quiet grow">${parted.includes(id) ? "Split off, in everybody's searches." : linked.includes(id) ? "Searches still take it for this person." : "Not them."}</p>
      ${linked.includes(id) && may("operator") && html`<${Button} kind="small" onClick=${() => splitOffNow(id)}>Split off<//>`}
      <${Button} kind="small" hidden=${parted.includes(id) && !may("operator")} onClick=${() => putBack(id)}>${parted.includes(id) ? "Join again" : "Put back"}<//>
    </li>`)}</ol>
  </details>`;
}
