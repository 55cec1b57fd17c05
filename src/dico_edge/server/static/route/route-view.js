// Following one person: their route on all cameras, whatever the search's filters, played from sighting to sighting.
import { isKept, keep, toggleKept } from "../cases/open-case.js";
import { AskForReason, lacksReason, maySearch } from "../search/reason.js";
import { foundBy } from "../search/searching.js";
import { go, parseAddress, queryOf, searchOf, TO_RESULTS } from "../state/address.js";
import { useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { isErased, may, status } from "../state/site.js";
import { state, update } from "../state/store.js";
import { tellUndoable } from "../state/toasts.js";
import { Button, Crop, Empty, Failure, ViewHeading } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { useShortcut } from "../ui/input.js";
import { html, useLayoutEffect } from "../ui/preact.js";
import { periodOf, Timeline } from "../ui/timeline.js";
import { counted, duration, placeAndTime, timeOf, whenOf } from "../ui/words.js";
import { addressedRoute, correctRoute } from "./corrections.js";
import { Details, useDetails } from "./details.js";
import { Dismissed } from "./dismissed.js";
import { EraseButton } from "./erasing.js";
import { LookAlikes } from "./look-alikes.js";
import { Player } from "./player.js";

const play = (seen) => go({ seen: seen.id, at: "" }, { replace: true });

function show(seen) {
  play(seen);
  document.querySelector(".player").scrollIntoView({ block: "nearest" });
}

function Stop({ stop, onRoute, current }) {
  const dismiss = (seen) => tellUndoable(`Dismissed the sighting on ${placeAndTime(seen)}.`, correctRoute(onRoute, { [seen.id]: false }));
  return html`<li class="stop">
    <h3>${stop.camera} <span class="quiet">${whenOf(stop)}${stop.seconds >= 1 ? `, for ${duration(stop.seconds)}` : ""}</span></h3>
    <ol class="thumbs">${onRoute.filter((seen) => stop.sightings.includes(seen.id)).map((seen) => html`<li key=${seen.id}>
      <button class="thumb" aria-current=${seen === current} aria-label="Play ${placeAndTime(seen)}${isKept(seen.id) ? ", kept" : ""}"
        onClick=${() => show(seen)}>
        <${Crop} id=${seen.id} /><time>${timeOf(seen)}</time>${isKept(seen.id) && html`<span class="kept"><${Icon} name="keep" /></span>`}
      </button>
      ${onRoute.length > 1 && html`<${Button} kind="small plain" aria-label="Dismiss ${placeAndTime(seen)}" onClick=${() => dismiss(seen)}>Dismiss<//>`}
    </li>`)}</ol>
  </li>`;
}

function RouteTimeline({ stops, onRoute, current }) {
  const range = periodOf(stops);
  const pins = onRoute.map((seen) => ({ ...seen, kind: seen === current ? "pointed" : "", label: placeAndTime(seen), onOpen: () => show(seen) }));
  return range && onRoute.length > 1 && html`<section class="panel" aria-label="Timeline">
    <${Timeline} cameras=${[...new Set(stops.map((stop) => stop.camera))]} range=${range} pins=${pins} trail=${stops} />
  </section>`;
}

function KeepButtons({ seen, onRoute, isCorrected }) {
  const { address } = state;
  const found = foundBy(address.via || searchOf(address));
  const foundAlong = { ...found, found_by: `following the route of somebody found by ${found.found_by}` };
  const unkept = onRoute.filter(({ id }) => !isKept(id));
  // A route that came from a link, or from several people's cards, is not yet known to the case as one person's.
  const beforeKeeping = () => isCorrected && correctRoute(onRoute, {});
  return html`
    <${Button} icon="keep" aria-pressed=${isKept(seen.id)}
      onClick=${() => (beforeKeeping(), toggleKept(seen, address.follow[0] === seen.id ? found : foundAlong))}>
      ${isKept(seen.id) ? "Kept" : "Keep this sighting"}<//>
    <${Button} icon="route" kind="primary" disabled=${!unkept.length} onClick=${() => (beforeKeeping(), keep(unkept, foundAlong))}>
      ${unkept.length ? "Keep the whole route" : "The whole route is kept"}<//>`;
}

export function RouteView({ openCase }) {
  const { address } = state;
  const { sightings: anchors, dismissed } = addressedRoute();
  const query = queryOf({ id: anchors, without: dismissed });
  // The open case may hold corrections, so the route waits for it.
  const route = useLoad("route", openCase.isLoading || (address.case && !status().user) ? null : query, (signal) => request(`route?${query}`, { signal }), { version: status().revision });
  const isOfThisPerson = route.previous?.sightings.some(({ id }) => anchors.includes(id));
  const answer = route.value ?? (isOfThisPerson ? route.previous : undefined);
  const onRoute = (answer?.sightings ?? []).filter(({ id }) => !isErased(id) && !dismissed.includes(id));
  const stops = (answer?.route ?? []).filter((stop) => onRoute.some(({ id }) => stop.sightings.includes(id)));
  const place = Math.max(0, onRoute.findIndex(({ id }) => id === address.seen));
  const [seen, next] = [onRoute[place], onRoute[place + 1]];
  const details = useDetails(seen);
  useLayoutEffect(() => {
    if (onRoute.length) update({ shownRoute: onRoute.map(({ id, person }) => ({ id, person })) });
  }, [onRoute.map(({ id, person }) => id + person).join()]);
  useLayoutEffect(() => () => update({ shownRoute: [] }), []);
  useShortcut("Escape", () => go(TO_RESULTS));

  const isCorrected = dismissed.length > 0 || new Set(onRoute.map(({ person }) => person)).size > 1;
  return html`<main class="route">
    <${ViewHeading} back=${{ to: TO_RESULTS, label: "Results" }}
      actions=${seen && may("operator") && html`<${KeepButtons} seen=${seen} onRoute=${onRoute} isCorrected=${isCorrected} />`}>
      ${seen ? html`${seen.camera} <span class="quiet">${whenOf(seen)}</span>` : "Route"}
    <//>
    <${Failure} error=${route.error} retry=${route.retry} />
    ${!answer && !route.error && html`<p class="waiting" role="status"><progress /> Finding their route…</p>`}
    ${answer && html`<div class="beside">
      <div class="stack">${seen ? html`
        <${Player} seen=${seen} details=${details} startAt=${seen.id === address.seen && Number(address.at)} next=${next} onNext=${() => play(next)}
          isHeld=${() => document.querySelector(".details details[open], dialog")} />
        <${RouteTimeline} stops=${stops} onRoute=${onRoute} current=${seen} />
        <${Details} key=${seen.id} seen=${seen} details=${details} words=${parseAddress(address.via || searchOf(address)).q} />`
        : html`<${Empty} icon="route" title="No sighting is left on this route" />`}
      </div>
      <section id="route" class="panel stack" aria-label="Route">
        <div>
          <h2>Route: ${counted(onRoute.length, "sighting")} on ${counted(new Set(onRoute.map(({ camera }) => camera)).size, "camera")}</h2>
          <p class="quiet">Linked by time, place and clothing. Check each one.</p>
        </div>
        <ol class="stops">${stops.map((stop) => html`<${Stop} key=${stop.sightings[0]} stop=${stop} onRoute=${onRoute} current=${seen} />`)}</ol>
        <${Dismissed} onRoute=${onRoute} dismissed=${dismissed} linked=${answer.left_out} splitOff=${answer.split_off} />
        ${seen && may("admin") && html`<p><${EraseButton} onRoute=${onRoute} /></p>`}
      </section>
    </div>`}
    ${seen && maySearch() && html`<${LookAlikes} onRoute=${onRoute} dismissed=${dismissed} />`}
    ${seen && lacksReason() && html`<section class="panel"><${AskForReason} /></section>`}
  </main>`;
}
