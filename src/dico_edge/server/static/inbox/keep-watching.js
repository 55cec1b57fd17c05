// The button that turns the present search into an alert.
import { lacksReason } from "../search/reason.js";
import { ask, askedOf, isUnsent, typed } from "../search/searching.js";
import { browses, go, searchOf } from "../state/address.js";
import { refresh } from "../state/loading.js";
import { request } from "../state/requests.js";
import { useCommand } from "../state/saving.js";
import { may, status } from "../state/site.js";
import { state, update } from "../state/store.js";
import { tell, tellFailure } from "../state/toasts.js";
import { Button } from "../ui/controls.js";
import { plain } from "../ui/messages.js";
import { html } from "../ui/preact.js";
import { untilOf } from "../ui/words.js";
import { askForNotifications } from "./announcing.js";
import { inbox } from "./matches.js";

const toInbox = () => go({ view: "inbox" });

async function watch() {
  ask();
  const { address } = state;
  if (browses(address)) {
    document.querySelector("[name=q]").focus();
    return tell("First say who to watch for: describe them, add a photo, or press “This is them” on a person.");
  }
  askForNotifications();
  const { query, body } = askedOf(address);
  const alert = await request(`alerts?${query}`, { method: "POST", body });
  update({ watched: { ...state.watched, [searchOf(address)]: alert.id } });
  await refresh("inbox");
  if (alert.problem) tellFailure(`The alert is saved, but it cannot match yet. ${plain(alert.problem)}`);
  else tell(`Watching for them${status().sites.length ? " on this site's own cameras" : ""} ${untilOf(alert.expires)}. Keep this page open to hear of a match.`, { label: "Inbox", run: toInbox });
}

export function KeepWatching() {
  const command = useCommand();
  if (!may("operator") || lacksReason()) return null;
  const id = !isUnsent() && state.watched[searchOf(state.address)];
  const alert = inbox().alerts.find((each) => each.id === id && each.state === "on");
  if (alert?.problem) return html`<${Button} icon="warning" kind="blind" title=${plain(alert.problem)} onClick=${toInbox}>Cannot watch<//>`;
  if (alert) return html`<${Button} icon="bell" kind="watching" title="See it in the inbox" onClick=${toInbox}>Watching<//>`;
  const start = () => command.run(() => watch().catch((error) => tellFailure(`Nothing is watching for them. ${error.message}`)));
  const hasSomebody = !browses({ ...state.address, q: typed("q").trim() });
  return html`<${Button} icon="bell" kind=${hasSomebody ? "inviting" : ""} title="Tell me when somebody like this is seen" onClick=${start}>Keep watching<//>`;
}
