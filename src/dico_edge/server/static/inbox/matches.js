// The inbox's matches and alerts: hearing of new ones, and changing them.
import { loaded, useLoad } from "../state/loading.js";
import { path, request } from "../state/requests.js";
import { pendingEffects, save } from "../state/saving.js";
import { may } from "../state/site.js";
import { state, update } from "../state/store.js";
import { tellUndoable } from "../state/toasts.js";
import { useLayoutEffect } from "../ui/preact.js";
import { placeAndTime } from "../ui/words.js";
import { announce } from "./announcing.js";

const POLL_SECONDS = 1;
const IDLE_POLL_SECONDS = 4; // While no alert is on. A colleague may still make one.
const MOST_REMEMBERED = 1000;

// The inbox as the server last gave it, with this tab's unsaved changes drawn over it.
export function inbox() {
  const stored = loaded("inbox") ?? { matches: [], alerts: [], new: 0 };
  const changed = (kind) => (item) => Object.assign({}, item, ...pendingEffects(kind).filter(({ id }) => id === item.id).map(({ changes }) => changes));
  const countNew = (matches) => matches.filter((match) => match.status === "new").length;
  const matches = stored.matches.map(changed("match"));
  const alerts = stored.alerts.map(changed("alert")).filter((alert) => alert.state !== "removed");
  return { ...stored, matches, alerts, new: stored.new - countNew(stored.matches) + countNew(matches) };
}

export function useInbox() {
  const every = ({ value }) => (value?.alerts.some((alert) => alert.state === "on") ? POLL_SECONDS : IDLE_POLL_SECONDS);
  const { value } = useLoad("inbox", may("operator") ? "" : null, (signal) => request(`inbox?top=${state.inboxLength}`, { signal }), { version: state.inboxLength, every });
  useLayoutEffect(() => {
    const fresh = (value?.matches ?? []).filter((match) => match.status === "new" && !state.announced.includes(match.id));
    if (!fresh.length) return;
    update({ announced: [...state.announced, ...fresh.map(({ id }) => id)].slice(-MOST_REMEMBERED), popUps: [...state.popUps, ...fresh.map(({ id }) => id)] });
    announce(fresh);
  }, [value]);
}

function setStatus({ id }, status) {
  const effect = { kind: "match", id, changes: { status } };
  save({ label: "Judging a match", path: path`inbox/${id}`, method: "PUT", json: { status }, reloads: ["inbox"], effect });
}

export function judge(match, status) {
  const done = { confirmed: "Confirmed", dismissed: "Dismissed", new: "Reopened" }[status];
  setStatus(match, status);
  tellUndoable(`${done} the match on ${placeAndTime(match.sighting)}.`, () => setStatus(match, match.status));
}

// `how` is the request's method and body, and `becomes` the state that the alert is then in.
function changeAlert({ id, title }, how, becomes) {
  save({ label: `The alert for “${title}”`, path: path`alerts/${id}`, ...how, reloads: ["inbox"], effect: { kind: "alert", id, changes: { state: becomes } } });
}

export const setPaused = (alert, paused) => changeAlert(alert, { method: "PATCH", json: { paused } }, paused ? "paused" : "on");
export const renew = (alert, lasts) => changeAlert(alert, { method: "PATCH", json: { lasts } }, alert.state === "paused" ? "paused" : "on");

export function removeAlert(alert) {
  changeAlert(alert, { method: "DELETE" }, "removed");
  tellUndoable(`Stopped watching for “${alert.title}”.`, () => changeAlert(alert, { method: "PATCH", json: { removed: false } }, alert.state));
}
