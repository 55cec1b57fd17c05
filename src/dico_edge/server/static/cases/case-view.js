// A case: its name and notes, its sightings, what has been taken out or lost, and handing it over.
import { go, parseAddress, TO_RESULTS } from "../state/address.js";
import { path } from "../state/requests.js";
import { save } from "../state/saving.js";
import { may } from "../state/site.js";
import { state } from "../state/store.js";
import { tellUndoable } from "../state/toasts.js";
import { Button, Crop, Empty, Failure, Link, Message, ViewHeading } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { html } from "../ui/preact.js";
import { counted, placeAndTime, whenOf } from "../ui/words.js";
import { CASE_LISTS, CaseList, restoreCase } from "./case-list.js";
import { ExportJob, useExport } from "./export-job.js";
import { Hold } from "./hold.js";
import { casePath, currentCase, NO_SUCH_CASE, putBack, takeOut } from "./open-case.js";
import { SavedField } from "./saved-field.js";

const entryPath = (seen) => `${casePath()}/${path`sightings/${seen.id}`}`;

function Entry({ seen }) {
  const search = { ...parseAddress(seen.search), case: state.address.case };
  return html`<li class="entry">
    <${Link} class="thumb" to=${{ ...search, follow: [seen.id], seen: seen.id }} aria-label="Play ${placeAndTime(seen)}">
      <${Crop} id=${seen.id} /><span class="play"><${Icon} name="play" /></span>
    <//>
    <div class="grow">
      <div class="row">
        <h3 class="grow">${seen.camera} <span class="quiet">${whenOf(seen)}</span></h3>
        <${Button} kind="small" onClick=${() => takeOut(seen)}>Take out<//>
      </div>
      ${seen.found_by && html`<p class="quiet found">Found by ${seen.search ? html`<${Link} to=${search}>${seen.found_by}<//>` : seen.found_by}</p>`}
      <${SavedField} label="Note" what="The note on ${placeAndTime(seen)}" path=${entryPath(seen)} name="note" stored=${seen.note}
        tag="textarea" rows="1" maxlength="2000" />
    </div>
  </li>`;
}

function TakenOut({ sightings }) {
  function destroy(seen) {
    if (seen.note && !confirm("Delete this sighting's note for good? This cannot be undone.")) return;
    save({ label: "Removing for good", path: entryPath(seen), method: "DELETE", reloads: ["case"] });
  }
  return sightings.length > 0 && html`<details id="taken-out" class="panel">
    <summary>${counted(sightings.length, "sighting")} taken out</summary>
    <ul class="rows">${sightings.map((seen) => html`<li key=${seen.id}>
      <span class="thumb"><${Crop} id=${seen.id} /></span>
      <div class="grow"><b>${placeAndTime(seen)}</b><p class="quiet">${seen.note}</p></div>
      <${Button} kind="small" onClick=${() => putBack([seen.id])}>Put back<//>
      <${Button} kind="small danger" onClick=${() => destroy(seen)}>Remove for good<//>
    </li>`)}</ul>
  </details>`;
}

function HandOver({ kept }) {
  const exporting = useExport(kept);
  const isEmpty = !kept.sightings.length;
  return html`<section class="panel stack" id="hand-over">
    <div>
      <h2>Hand over</h2>
      <p class="quiet">One ZIP file, with a report to print, the clips, and hashes that show nothing has been changed. Clips have no sound.</p>
    </div>
    <${Button} icon="shield" kind="primary" disabled=${isEmpty} onClick=${() => go({ view: "export" })}>Export with others blurred…<//>
    <p class="quiet">You see each clip first, just as it will leave.</p>
    ${may("admin") && html`<${Button} icon="download" disabled=${isEmpty || exporting.isBusy} onClick=${() => exporting.start({ redact: false })}>Export with bystanders visible<//>`}
    <${ExportJob} kept=${kept} exporting=${exporting} />
  </section>`;
}

function deleteCase(kept) {
  save({ label: `Deleting “${kept.name}”`, path: `${casePath()}/set-aside`, method: "POST", reloads: CASE_LISTS });
  go({ case: "", view: "cases" });
  tellUndoable(`Deleted the case “${kept.name}”.`, () => restoreCase(kept));
}

// What to show in a case's place while it loads, or if there is none.
export function NoCase({ openCase: { isLoading, error, retry } }) {
  if (!state.address.case || error?.status === NO_SUCH_CASE) return html`<${CaseList} failure=${error} />`;
  return html`<main>
    <${Failure} error=${error} retry=${retry} />${isLoading && html`<p class="waiting" role="status"><progress /> Opening the case…</p>`}
  </main>`;
}

export function CaseView({ openCase }) {
  const kept = currentCase();
  if (!kept) return html`<${NoCase} openCase=${openCase} />`;
  const field = (name, label, attributes) => html`
    <${SavedField} label=${label} what="The case's ${name}" path=${casePath()} name=${name} stored=${kept[name]} ...${attributes} />`;
  const actions = html`
    <${Link} class="button" to=${{ view: "cases" }}>Other cases<//>
    <${Button} kind="danger" disabled=${Boolean(kept.hold)} title=${kept.hold && "Release its hold first"} onClick=${() => deleteCase(kept)}>Delete<//>`;
  return html`<main class="case" key=${kept.id}>
    <${ViewHeading} actions=${actions}>${kept.name}<//>
    <div class="beside">
      <div class="stack">
        <section class="panel cover" aria-label="About the case">
          ${field("name", "Name", { maxlength: 200 })}
          ${field("reference", "Reference", { maxlength: 200 })}
          ${field("notes", "Notes", { tag: "textarea", rows: 3, maxlength: 10000 })}
        </section>
        ${kept.unreached.map((sentence) => html`<${Message} kind="warn">${sentence}<//>`)}
        ${kept.lost.map((lost) => html`<${Message} key=${lost.id} kind="warn"
          action=${html`<${Button} kind="small" onClick=${() => takeOut(lost)}>Remove this notice<//>`}>${lost.summary}<//>`)}
        <section class="panel">
          ${kept.sightings.length ? html`<h2>${counted(kept.sightings.length, "sighting")}</h2>` : html`<${Empty} icon="keep" title="No sightings yet">
            <p>Press <b>Keep</b> on a person or a route.</p><${Link} class="button" to=${TO_RESULTS}>Go to the search<//>
          <//>`}
          <ol>${kept.sightings.map((seen) => html`<${Entry} key=${seen.id} seen=${seen} />`)}</ol>
        </section>
        <${TakenOut} sightings=${kept.taken_out} />
      </div>
      <div class="stack"><${HandOver} kept=${kept} /><${Hold} kept=${kept} /></div>
    </div>
  </main>`;
}
