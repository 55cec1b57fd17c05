// Holding a case's sightings back from retention and the cap on size.
import { refresh } from "../state/loading.js";
import { request } from "../state/requests.js";
import { allSaved, useCommand } from "../state/saving.js";
import { Button, Failure, Message } from "../ui/controls.js";
import { submitted } from "../ui/input.js";
import { html, useState } from "../ui/preact.js";
import { dayOf } from "../ui/words.js";
import { casePath } from "./open-case.js";

export function Hold({ kept: { id, hold } }) {
  const command = useCommand();
  const [isOpen, setOpen] = useState(false);
  const send = (options) => command.run(async () => {
    await allSaved();
    await request(`${casePath(id)}/hold`, options).finally(() => void refresh("case"));
    await refresh("case");
    setOpen(false);
  });
  const release = () => confirm("End the hold? Any of its sightings that are past keeping are erased for good.") && send({ method: "DELETE" });
  return html`<section class="panel stack" id="hold">
    <h2>Hold</h2>
    ${hold ? html`<${Message} kind="good" icon="shield">Held until the end of ${dayOf(hold.until)}: ${hold.reason}<//>`
      : html`<p class="quiet">Old sightings are erased, even those of a case. A hold keeps these until a date. It does not keep the recorder's footage.</p>`}
    ${isOpen ? html`<form class="stack" onSubmit=${submitted((json) => send({ method: "PUT", json }))}>
      <label>Until <input name="until" type="date" required defaultValue=${hold?.until.slice(0, 10)} autofocus /></label>
      <label>Reason for the hold <input name="reason" required maxlength="500" defaultValue=${hold?.reason} autocomplete="off" /></label>
      <div class="row right">
        <${Button} onClick=${() => setOpen(false)}>Cancel<//><button class="primary" disabled=${command.isBusy}>Hold</button>
      </div>
    </form>` : html`<div class="row wrap">
      <${Button} icon="clock" onClick=${() => setOpen(true)}>${hold ? "Change the hold" : "Hold these sightings…"}<//>
      ${hold && html`<${Button} kind="danger" disabled=${command.isBusy} onClick=${release}>Release<//>`}
    </div>`}
    <${Failure} error=${command.error} />
  </section>`;
}
