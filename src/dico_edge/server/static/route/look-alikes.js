// Others who may be the same person, and joining one of them to the route after a look at all that this would add.
import { go, queryOf, toggled } from "../state/address.js";
import { useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { isErased } from "../state/site.js";
import { state } from "../state/store.js";
import { tellUndoable } from "../state/toasts.js";
import { areSideBySide } from "../ui/boxes.js";
import { Button, Crop, Failure, Message, Strength } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { html, useState } from "../ui/preact.js";
import { counted, placeAndTime, timeOf } from "../ui/words.js";
import { correctRoute } from "./corrections.js";

const MOST_SHOWN = 8;
const MOST_EXAMPLES = 20;
const isBeside = (seen, onRoute) => onRoute.some((other) => areSideBySide(seen, other));

function JoinDialog({ best, onRoute, onClose }) {
  const { value, error, isLoading, retry } = useLoad("joining", best.id, (signal) => request(`route?${queryOf({ id: best.id })}`, { signal }));
  const [picked, setPicked] = useState(null);
  const theirs = value?.sightings ?? [];
  const beside = theirs.filter((seen) => isBeside(seen, onRoute));
  // If one of their sightings stands beside this person, the links among the others are in doubt too.
  const chosen = picked ?? (beside.length ? [best] : theirs).map((seen) => seen.id);
  function join() {
    const reverse = correctRoute(onRoute, Object.fromEntries(theirs.map(({ id }) => [id, chosen.includes(id)])), theirs);
    go({ seen: chosen[0], at: "" }, { replace: true });
    tellUndoable(`Added ${counted(chosen.length, "sighting")} to the route.`, reverse);
    onClose();
  }
  return html`<${Dialog} title="Add to the route?" onClose=${onClose}>
    <${Failure} error=${error} retry=${retry} />
    <h3>The person you are following</h3>
    <div class="thumbs">${onRoute.slice(0, MOST_SHOWN).map((seen) => html`<span class="thumb"><${Crop} id=${seen.id} /></span>`)}</div>
    ${isLoading && html`<progress aria-label="Loading" />`}
    ${value && html`
      <h3>${theirs.length > 1 ? `These ${theirs.length} sightings were taken for one person. Tick those that are them` : "The sighting to add"}</h3>
      ${beside.length > 0 && html`<${Message} kind="warn">
        ${counted(beside.length, "of these is", "of these are")} in the same picture as the person you are following, and so cannot be them.<//>`}
      <div class="thumbs">${theirs.map((seen) => html`<label key=${seen.id} class="thumb choice">
        <input type="checkbox" aria-label=${placeAndTime(seen)} checked=${chosen.includes(seen.id)} disabled=${beside.includes(seen)}
          onChange=${() => setPicked(toggled(chosen, seen.id))} />
        <${Crop} id=${seen.id} /><b>${seen.camera}</b><span>${timeOf(seen)}</span>
      </label>`)}</div>
      <div class="row right">
        <${Button} onClick=${onClose}>Cancel<//>
        <${Button} kind="primary" disabled=${!chosen.length} onClick=${join}>Add ${counted(chosen.length, "sighting")}<//>
      </div>`}
  <//>`;
}

export function LookAlikes({ onRoute, dismissed }) {
  const [joining, setJoining] = useState(null);
  const examples = [...new Map(onRoute.toReversed().map((seen) => [seen.person, seen.id])).values()].slice(0, MOST_EXAMPLES);
  const query = queryOf({ like: examples, people: true, top: 2 * MOST_SHOWN + examples.length + dismissed.length });
  const load = (signal) => request(`search?${query}`, { signal });
  const { previous, error, isLoading, retry } = useLoad("look-alikes", query, load, { version: state.erased.length });
  const judged = [...onRoute.map((seen) => seen.id), ...dismissed, ...state.address.unlike];
  const others = (previous?.people ?? []).filter(({ best, sightings }) => !isErased(best.id) && !sightings.some((id) => judged.includes(id)));
  const possible = others.map(({ best }) => best).filter((best) => !isBeside(best, onRoute));
  const dismiss = (best) => tellUndoable(`Dismissed the person on ${placeAndTime(best)}.`, correctRoute(onRoute, { [best.id]: false }));
  return html`<section id="alike" class="panel stack" aria-busy=${isLoading}>
    <div>
      <h2>Could these be them too?</h2>
      <p class="quiet">The most alike on all cameras.${others.length > possible.length && " Anybody who is in the same picture as them is left out."}</p>
    </div>
    <${Failure} error=${error} retry=${retry} />
    ${!error && !possible.length && html`<p class="quiet">${isLoading ? "Searching…" : "There is nobody else."}</p>`}
    <ol class="alikes">${possible.slice(0, MOST_SHOWN).map((best) => html`<li key=${best.id} aria-label=${placeAndTime(best)}>
      <span class="picture"><${Crop} id=${best.id} /><${Strength} strong=${best.strong} /></span>
      <span class="where"><b>${best.camera}</b> <time>${timeOf(best)}</time></span>
      <${Button} kind="small" icon="plus" onClick=${() => setJoining(best)}>Add to route<//>
      <${Button} kind="small plain" onClick=${() => dismiss(best)}>Dismiss<//>
    </li>`)}</ol>
    ${joining && html`<${JoinDialog} best=${joining} onRoute=${onRoute} onClose=${() => setJoining(null)} />`}
  </section>`;
}
