// Saying why. The reason goes into the audit log with all that is done until the next New search.
import { go } from "../state/address.js";
import { may, status } from "../state/site.js";
import { state } from "../state/store.js";
import { Button, Empty } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { Icon } from "../ui/icons.js";
import { submitted } from "../ui/input.js";
import { html, useEffect, useState } from "../ui/preact.js";

export const lacksReason = () => status().needs_reason && !state.address.reason && !(state.address.case && may("operator"));
// Nothing is asked that the site would refuse, since each refusal is logged against the user.
export const maySearch = () => status().needs_reason !== undefined && !lacksReason();

const ReasonForm = ({ onDone }) => html`
  <form class="row reason" onSubmit=${submitted(({ reason }) => (go({ reason: reason.trim() }, { replace: true }), onDone?.()))}>
    <input class="grow" name="reason" aria-label="Reason" placeholder="Lost child, report 1042" defaultValue=${state.address.reason}
      maxlength="500" pattern=".*[\\p{L}\\p{N}].*" title="Some words or a number" required=${status().needs_reason} autocomplete="off" autofocus />
    <button class="primary">Continue</button>
  </form>`;

export function AskForReason({ takesFocus }) {
  useEffect(() => void (takesFocus && !state.typed.q && document.querySelector("[name=reason]")?.focus()), []);
  return html`<${Empty} icon="shield" title="Why are you searching?">
    <p>This site logs a reason with every search.${may("operator") && " An open case counts as one."}</p>
    <${ReasonForm} />
  <//>`;
}

export function ReasonChip() {
  const [isOpen, setOpen] = useState(false);
  const { reason } = state.address;
  if (!(reason || (status().user?.name && !lacksReason()))) return null;
  return html`<li class="chip reason">
    <${Icon} name="shield" />${reason && html`<span class="words">${reason}</span>`}
    <${Button} aria-label=${reason ? "Change the reason" : "Give a reason"} onClick=${() => setOpen(true)}>${reason ? "change" : "give a reason"}<//>
    ${isOpen && html`<${Dialog} title="Why are you searching?" kind="narrow" onClose=${() => setOpen(false)}>
      <p class="quiet">It goes into the log with your name.</p><${ReasonForm} onDone=${() => setOpen(false)} />
    <//>`}
  </li>`;
}
