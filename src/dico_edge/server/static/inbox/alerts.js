// The list of alerts, and how this browser tells of their matches.
import { state, update } from "../state/store.js";
import { Button, Crop } from "../ui/controls.js";
import { isErased } from "../state/site.js";
import { plain } from "../ui/messages.js";
import { html, useState } from "../ui/preact.js";
import { counted, untilOf } from "../ui/words.js";
import { askForNotifications, chime, isSoundBlocked, notificationState } from "./announcing.js";
import { removeAlert, renew, setPaused } from "./matches.js";

const LENGTHS = { "1h": "1 hour", "4h": "4 hours", "12h": "12 hours", "1d": "1 day", "7d": "7 days" };
const STATES = { on: "On", paused: "Paused", expired: "Ended" };

function termsOf({ cameras, zone, direction, between, expires, state: condition, matches }) {
  const terms = [
    cameras.length ? `On ${cameras.join(", ")}` : "On all cameras",
    zone && (zone.includes(",") ? "in an area" : `in ${zone}`),
    direction && `going ${direction}`,
    between && `each day ${between}`,
    condition !== "expired" && (expires ? untilOf(expires) : "with no end"),
  ];
  return `${terms.filter(Boolean).join(", ")}. ${matches ? counted(matches, "match", "matches") : "No match yet"}.`;
}

function Alert({ alert, isProblemShown }) {
  function extend({ target }) {
    renew(alert, target.value);
    target.value = "";
  }
  return html`<li class="alert" aria-label=${alert.title}>
    <div class="row">
      ${alert.like.filter((id) => !isErased(id)).slice(0, 2).map((id) => html`<${Crop} id=${id} />`)}
      <h3 class="grow">${alert.title}</h3>
      <span class="tag ${alert.state === "on" ? (alert.problem ? "doubt" : "good") : ""}">${alert.state === "on" && alert.problem ? "Cannot match" : STATES[alert.state]}</span>
    </div>
    <p class="quiet">${termsOf(alert)}</p>
    ${alert.problem && !isProblemShown && html`<p class="problem">${plain(alert.problem)}</p>`}
    <div class="row wrap" hidden=${!alert.changeable}>
      ${alert.state !== "expired" && html`<${Button} kind="small" icon=${alert.state === "on" ? "pause" : "play"}
        onClick=${() => setPaused(alert, alert.state === "on")}>${alert.state === "on" ? "Pause" : "Resume"}<//>`}
      ${alert.expires && html`<select class="small" aria-label="Watch for" onChange=${extend}>
        <option value="">Watch for…</option>
        ${Object.entries(LENGTHS).map(([length, words]) => html`<option value=${length}>${words} from now</option>`)}
      </select>`}
      ${alert.removable && html`<${Button} kind="small danger" onClick=${() => removeAlert(alert)}>Remove<//>`}
    </div>
  </li>`;
}

export const Alerts = ({ alerts, watching }) => html`<section id="alerts" class="panel">
  <h2>Watching for</h2>
  ${!alerts.length && html`<p class="quiet">Nobody. Search for somebody, and press <b>Keep watching</b>.</p>`}
  <ul>${alerts.map((alert) => html`<${Alert} key=${alert.id} alert=${alert} isProblemShown=${alert.problem === watching.sentence} />`)}</ul>
</section>`;

export function Announcements() {
  const [permission, setPermission] = useState(notificationState);
  const allow = () => askForNotifications().then(() => setPermission(notificationState()));
  return html`<section class="panel stack">
    <h2>When a match comes</h2>
    <div class="row">
      <label class="check grow"><input type="checkbox" checked=${!state.muted} onChange=${({ target }) => update({ muted: !target.checked })} />Play a sound</label>
      <${Button} kind="small" onClick=${() => (chime(), update({}))}>Try it<//>
    </div>
    ${!state.muted && isSoundBlocked() && html`<p class="quiet">The browser allows no sound until you have clicked on this page.</p>`}
    ${permission === "default" ? html`<${Button} icon="bell" onClick=${allow}>Allow notifications<//>`
      : html`<p class="quiet">${permission === "granted" ? "This browser shows a notification too." : "This browser does not allow notifications from here."}</p>`}
    <p class="quiet">Matches are collected while this page is closed, but you hear of them only while it is open.</p>
  </section>`;
}
