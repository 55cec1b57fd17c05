// All the cases: beginning one, opening one, and bringing back one that was deleted.
import { go } from "../state/address.js";
import { useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { save, useCommand } from "../state/saving.js";
import { status } from "../state/site.js";
import { state, update } from "../state/store.js";
import { Button, Failure, ViewHeading } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { Icon } from "../ui/icons.js";
import { submitted } from "../ui/input.js";
import { html } from "../ui/preact.js";
import { counted, dayAndTime } from "../ui/words.js";
import { casePath, keep } from "./open-case.js";

export const CASE_LISTS = ["cases", "deleted-cases"];
const useCases = (name, query) => useLoad(name, query, (signal) => request(query, { signal }), { version: status().cases_revision });

export const restoreCase = ({ id, name }) =>
  save({ label: `Restoring “${name}”`, path: `${casePath(id)}/restore`, method: "POST", reloads: [...CASE_LISTS, "case"] });

function ChooseCase({ onChosen }) {
  const { value: cases = [], error, retry } = useCases("cases", "cases");
  const command = useCommand();
  const begin = (json) => command.run(async () => onChosen((await request("cases", { json })).id));
  return html`
    <form class="row wrap ends" onSubmit=${submitted(begin)}>
      <label class="grow">Name of a new case <input name="name" required maxlength="200" autocomplete="off" autofocus /></label>
      <label>Reference, if any <input name="reference" maxlength="200" autocomplete="off" /></label>
      <button class="primary" disabled=${command.isBusy}>Begin the case</button>
    </form>
    <${Failure} error=${command.error} /><${Failure} error=${error} retry=${retry} />
    ${cases.length > 0 && html`
      <h3>Or carry on with</h3>
      <ul class="case-list">${cases.map((each) => html`<li key=${each.id}>
        <button aria-current=${each.id === state.address.case} onClick=${() => onChosen(each.id)}>
          <${Icon} name="case" /><span class="grow"><b>${each.name}</b> ${each.reference}</span><span class="quiet">${dayAndTime(each.created)}</span>
        </button>
      </li>`)}</ul>`}`;
}

function DeletedCases() {
  const { value: cases = [] } = useCases("deleted-cases", "cases?deleted=true");
  function destroy({ id, name }) {
    if (!confirm(`Delete “${name}” and its notes for good? This cannot be undone.`)) return;
    save({ label: `Deleting “${name}”`, path: casePath(id), method: "DELETE", reloads: CASE_LISTS });
  }
  return cases.length > 0 && html`<details id="deleted" class="panel">
    <summary>${counted(cases.length, "deleted case")}</summary>
    <ul class="rows">${cases.map((each) => html`<li key=${each.id}>
      <span class="grow"><b>${each.name}</b> ${each.reference}</span>
      <${Button} kind="small" onClick=${() => restoreCase(each)}>Restore<//>
      <${Button} kind="small danger" onClick=${() => destroy(each)}>Delete for good<//>
    </li>`)}</ul>
  </details>`;
}

export const CaseList = ({ failure }) => html`<main class="narrow">
  <${ViewHeading} actions=${state.address.case && html`<${Button} onClick=${() => go({ case: "" })}>Close the open case<//>`}>Cases<//>
  <${Failure} error=${failure} />
  <section class="panel stack">
    <p class="quiet">A case gathers the sightings of one incident, with your notes, ready to hand over. Your colleagues see it too.</p>
    <${ChooseCase} onChosen=${(id) => go({ case: id, view: "case" })} />
  </section>
  <${DeletedCases} />
</main>`;

export function KeepDialog() {
  const { sightings, found } = state.awaitingCase;
  const close = () => update({ awaitingCase: null });
  function keepIn(id) {
    go({ case: id }, { replace: true });
    close();
    keep(sightings, found);
  }
  return html`<${Dialog} title="Keep in which case?" onClose=${close}><${ChooseCase} onChosen=${keepIn} /><//>`;
}
