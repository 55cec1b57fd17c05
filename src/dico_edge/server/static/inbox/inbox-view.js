// The inbox of people who matched an alert, and the pop-up that brings a new one to any other screen.
import { isKept, toggleKept } from "../cases/open-case.js";
import { TO_RESULTS } from "../state/address.js";
import { refresh } from "../state/loading.js";
import { state, update } from "../state/store.js";
import { Button, Crop, Empty, Failure, IconButton, Link, Message, Strength, ViewHeading } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { plain } from "../ui/messages.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";
import { placeAndTime, whenOf } from "../ui/words.js";
import { Alerts, Announcements } from "./alerts.js";
import { inbox, judge } from "./matches.js";

const MORE = 50;
const routeOf = ({ sighting, sightings }) => ({ ...TO_RESULTS, follow: sightings, seen: sighting.id });

function Match({ match, children }) {
  const { sighting, latest, status } = match;
  const found = { found_by: `an alert for “${match.title}”`, search: "" };
  return html`<article class="match ${status}" aria-label="Match on ${placeAndTime(sighting)}">
    <${Link} class="thumb" to=${routeOf(match)} aria-label="Play ${placeAndTime(sighting)}">
      <${Crop} id=${sighting.id} /><span class="play"><${Icon} name="play" /></span>
    <//>
    <div class="grow">
      <div class="row">
        <div class="grow">${status === "new" ? html`<${Strength} strong=${match.strong} />`
          : html`<span class="tag ${status === "confirmed" ? "good" : ""}">${status === "confirmed" ? "Confirmed" : "Dismissed"}</span>`}</div>
        ${children}
      </div>
      <h3>${sighting.camera} <span class="quiet">${whenOf(sighting)}</span></h3>
      <p class="quiet">For “${match.title}”</p>
      ${latest.id !== sighting.id && html`<p>Seen again on ${placeAndTime(latest)}.</p>`}
      <div class="row wrap actions">
        ${status === "new" ? html`
          <${Button} icon="check" kind="primary" onClick=${() => judge(match, "confirmed")}>Confirm<//>
          <${Button} onClick=${() => judge(match, "dismissed")}>Dismiss<//>` : html`
          ${status === "confirmed" && html`
            <${Link} class="button" to=${routeOf(match)}><${Icon} name="route" />Follow<//>
            <${Button} icon="keep" aria-pressed=${isKept(sighting.id)} onClick=${() => toggleKept(sighting, found)}>${isKept(sighting.id) ? "Kept" : "Keep"}<//>`}
          <${Button} kind="plain" onClick=${() => judge(match, "new")}>Reopen<//>`}
      </div>
    </div>
  </article>`;
}

// Matches are shown one at a time, so that a newer one never takes the place of one that is being judged. The last
// that was confirmed stays, with its way to the person's route, until that is taken or it is closed.
export function MatchPopUp() {
  const { matches } = inbox();
  const popped = state.popUps.map((id) => matches.find((match) => match.id === id)).filter(Boolean);
  const waiting = popped.filter((match) => match.status === "new");
  const shown = waiting[0] ?? popped.findLast((match) => match.status === "confirmed");
  const closeOnLeaving = ({ target }) => target.closest("a") && update({ popUps: waiting.map(({ id }) => id) });
  return html`<aside id="pop-up" aria-label="New match" aria-live="assertive" onClick=${closeOnLeaving}>${shown && html`
    <${Match} key=${shown.id} match=${shown}>
      ${waiting.length > 1 && html`<${Link} to=${{ view: "inbox" }}>${waiting.length - 1} more<//>`}
      <${IconButton} icon="cross" kind="plain small" label="Leave it in the inbox" onClick=${() => update({ popUps: [] })} />
    <//>`}
  </aside>`;
}

// A new match pushes the others down. A click that was aimed at one of them just before must not land on another.
const SETTLING_MILLISECONDS = 500;

export function InboxView() {
  const { matches, alerts, watching, more, new: unjudged } = inbox();
  const movedAt = useRef(-Infinity);
  const first = useRef(matches[0]?.id);
  useLayoutEffect(() => {
    if (first.current && first.current !== matches[0]?.id) movedAt.current = performance.now();
    first.current = matches[0]?.id;
    update({ popUps: [] }); // They have been seen here.
  }, [matches[0]?.id]);
  function holdStrayClick(event) {
    if (!event.detail || performance.now() - movedAt.current > SETTLING_MILLISECONDS) return;
    event.preventDefault();
    event.stopPropagation();
  }
  const isWatchingFor = alerts.some((alert) => alert.state === "on" && !alert.problem);
  return html`<main class="inbox">
    <${ViewHeading}>Inbox <span class="quiet" role="status">${unjudged ? `${unjudged} new` : ""}</span><//>
    <${Failure} error=${!state.loads.status?.error && state.loads.inbox?.error} retry=${() => refresh("inbox")} />
    ${watching && watching.state !== "watching" && html`<${Message} id="not-watching" kind="warn">${plain(watching.sentence)}<//>`}
    <div class="beside">
      <section id="matches" class="stack" aria-label="Matches" onClickCapture=${holdStrayClick}>
        ${watching && !matches.length && html`<div class="panel"><${Empty} icon="bell" title="No match yet">
          <p>${isWatchingFor ? "Anybody who matches an alert appears here within seconds." : "People who match an alert will appear here."}</p>
        <//></div>`}
        ${matches.map((match) => html`<${Match} key=${match.id} match=${match} />`)}
        ${more && html`<${Button} kind="more" onClick=${() => update({ inboxLength: state.inboxLength + MORE })}>Show earlier matches<//>`}
      </section>
      <div class="stack">${watching && html`<${Alerts} alerts=${alerts} watching=${watching} />`}<${Announcements} /></div>
    </div>
  </main>`;
}
