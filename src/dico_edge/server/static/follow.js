// Following: a person's route on all cameras, whatever the search's filters, and others who may be them too.
import { address, foundBy, go, parse, RESULTS, searchOf, toggled, written } from "./address.js";
import { Strength } from "./judge.js";
import { Player } from "./player.js";
import { pictureOf, request, useAction, useAnswer } from "./server.js";
import { SightingFacts } from "./sighting.js";
import { erased, status, useErasureOf } from "./status.js";
import { Failure, html, isShortcut, useLayoutEffect, useRef } from "./view.js";
import { counted, span, timeOfDay, when } from "./words.js";

const LOOK_ALIKES = 8;
const Crop = ({ id }) => html`<img src=${pictureOf(id)} alt="" loading="lazy" />`;
const dismiss = (ids) => go({ without: [...address.get().without, ...ids] });

function Stop({ stop, sightings, current, keeper }) {
  return html`<li class="stop">
    <h3>${stop.camera} <span class="quiet">${when(stop)}${stop.seconds >= 1 ? `, ${span(stop.seconds)}` : ""}</span></h3>
    <ol class="thumbs">${stop.sightings.map((id) => sightings.get(id)).filter(Boolean).map((seen) => html`<li key=${seen.id}>
      <button class="thumb" aria-current=${seen === current} aria-label="Play ${seen.camera} at ${timeOfDay(seen)}"
        onClick=${() => (go({ seen: seen.id }, { replace: true }), document.querySelector(".player")?.scrollIntoView({ block: "nearest" }))}>
        <${Crop} id=${seen.id} />${timeOfDay(seen)}${keeper.holds(seen.id) && html`<span class="kept">kept</span>`}
      </button>
      <button class="small" aria-label="Dismiss ${seen.camera} at ${timeOfDay(seen)}" onClick=${() => dismiss([seen.id])}>Dismiss</button>
    </li>`)}</ol>
  </li>`;
}

function Dismissed({ state, linked }) {
  const action = useAction();
  const split = (id) => action.run(async () => {
    if (!confirm("Take this sighting out of this person, for everybody and for good?")) return;
    const { sightings } = await request(`route?${written({ id }, ["id"])}`);
    await request("split", { json: { ids: [id] } });
    const heir = sightings.find((seen) => seen.id !== id).id;
    go({ follow: [...new Set(state.follow.map((each) => (each === id ? heir : each)))] }, { replace: true });
  });
  return state.without.length > 0 && html`<details id="dismissed">
    <summary>${counted(state.without.length, "sighting")} dismissed</summary>
    <ol class="thumbs">${state.without.map((id) => html`<li key=${id}>
      <span class="thumb"><${Crop} id=${id} /></span>
      <button class="small" onClick=${() => go({ without: toggled(state.without, id) })}>Put back</button>
      ${linked.includes(id) && html`<button class="small" onClick=${() => split(id)}>Split off</button>`}
    </li>`)}</ol>
    <${Failure} error=${action.error} />
  </details>`;
}

function LookAlikes({ state, onRoute }) {
  const like = state.follow.filter((id) => !state.without.includes(id));
  const wanted = { like: like.length ? like : onRoute.slice(0, 1), people: true, top: LOOK_ALIKES + state.follow.length + state.without.length };
  const query = written(wanted, Object.keys(wanted));
  const { value, error, stale, retry } = useAnswer(query, (signal) => request(`search?${query}`, { signal }), erased.use());
  const judged = [...onRoute, ...state.without, ...state.unlike];
  const people = (value?.people ?? []).filter(({ best, sightings }) => !erased.get().has(best.id) && !sightings.some((id) => judged.includes(id)));
  useErasureOf(people.map((person) => person.best.id));
  return html`<section id="alike" aria-busy=${stale}>
    <h2>Others who look like them, on all cameras</h2>
    <${Failure} error=${error} retry=${retry} />
    ${!error && !people.length && html`<p class="quiet">${stale ? "Searching…" : "There is nobody else."}</p>`}
    <ol class="thumbs wide">${people.slice(0, LOOK_ALIKES).map(({ best }) => html`<li key=${best.id}>
      <span class="thumb"><${Crop} id=${best.id} /><${Strength} hit=${best} /><b>${best.camera}</b>${when(best)}</span>
      <button class="small" onClick=${() => go({ follow: [...state.follow, best.id], seen: best.id })}>Add to route</button>
      <button class="small" onClick=${() => dismiss([best.id])}>Dismiss</button>
    </li>`)}</ol>
  </section>`;
}

export function Follow({ keeper }) {
  const [state, gone] = [address.use(), erased.use()];
  const query = written({ id: state.follow, without: state.without }, ["id", "without"]);
  const { value, error, retry } = useAnswer(query, (signal) => request(`route?${query}`, { signal }), status.use().revision);
  const sightings = (value?.sightings ?? []).filter((seen) => !gone.has(seen.id) && !state.without.includes(seen.id));
  const ids = sightings.map((seen) => seen.id);
  const place = Math.max(0, ids.indexOf(state.seen));
  const [seen, next] = [sightings[place], sightings[place + 1]];
  const search = state.via || searchOf(state);
  const found = foundBy(search);
  const unkept = ids.filter((id) => !keeper.holds(id));
  const foundAlong = { ...found, found_by: `following the route of somebody found by ${found.found_by}` };
  const byId = new Map(sightings.map((each) => [each.id, each]));
  const heading = useRef();
  useErasureOf(ids);
  useLayoutEffect(() => {
    const leave = (event) => event.key === "Escape" && isShortcut(event) && go(RESULTS);
    heading.current.focus();
    scrollTo(0, 0);
    addEventListener("keydown", leave);
    return () => removeEventListener("keydown", leave);
  }, []);

  return html`<main class="follow">
    <div class="row wrap">
      <button onClick=${() => go(RESULTS)}>← Results</button>
      <h2 class="grow" tabindex="-1" ref=${heading}>${seen ? `${seen.camera} · ${when(seen)}` : value ? "Every sighting is dismissed." : "Route"}</h2>
      ${seen && html`
        <button aria-pressed=${keeper.holds(seen.id)} onClick=${() => keeper.toggle(seen.id, state.follow[0] === seen.id ? found : foundAlong)}>
          ${keeper.holds(seen.id) ? "Kept" : "Keep this sighting"}</button>
        <button class="main" disabled=${!unkept.length} onClick=${() => keeper.keep(unkept, foundAlong)}>${unkept.length ? "Keep the whole route" : "The whole route is kept"}</button>`}
    </div>
    <${Failure} error=${error} retry=${retry} />
    <div class="beside">
      <div>${seen && html`
        <${Player} seen=${seen} next=${next} onNext=${() => go({ seen: next.id }, { replace: true })} held=${() => document.querySelector(".facts details[open]")} />
        <${SightingFacts} key=${seen.id} seen=${seen} words=${parse(search).q} />`}
      </div>
      <section id="route" aria-label="Route">
        ${value && html`<h2>Route: ${counted(ids.length, "sighting")} on ${counted(new Set(sightings.map((each) => each.camera)).size, "camera")}</h2>
          <p class="quiet">Linked by time, place and clothing. Check each one.</p>
          <ol class="stops">${value.route.filter((stop) => stop.sightings.some((id) => byId.has(id))).map((stop) => html`
            <${Stop} key=${stop.sightings[0]} stop=${stop} sightings=${byId} current=${seen} keeper=${keeper} />`)}</ol>`}
        <${Dismissed} state=${state} linked=${value?.left_out ?? []} />
      </section>
    </div>
    ${seen && html`<${LookAlikes} state=${state} onRoute=${ids} />`}
  </main>`;
}
