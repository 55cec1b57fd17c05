// Checking each clip of a redacted export before it leaves, and then making the export.
import { go } from "../state/address.js";
import { refresh, useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { allSaved, useCommand } from "../state/saving.js";
import { status } from "../state/site.js";
import { state } from "../state/store.js";
import { Button, Crop, Empty, Failure, ViewHeading } from "../ui/controls.js";
import { html, useEffect, useState } from "../ui/preact.js";
import { counted, timeOf } from "../ui/words.js";
import { NoCase } from "./case-view.js";
import { ExportJob, isUnderWay, pollOfWork, useExport } from "./export-job.js";
import { casePath, currentCase } from "./open-case.js";
import { isWatched, Preview } from "./preview.js";

function ClipState({ preview }) {
  const words = { none: "Not prepared", waiting: "Waiting", running: `Blurring, ${Math.round(100 * preview.progress)}%`, failed: "Failed" };
  if (preview.state !== "ready") return html`<span class="tag ${preview.state === "failed" ? "failed" : ""}">${words[preview.state]}</span>`;
  return html`
    ${preview.doubts.length > 0 && html`<span class="tag doubt">${preview.doubts.length} to check</span>`}
    <span class="tag ${isWatched(preview) ? "good" : ""}">${isWatched(preview) ? "Watched" : "Not watched"}</span>`;
}

function Checking({ kept }) {
  const address = `${casePath(kept.id)}/previews`;
  const load = (signal) => request(address, { signal });
  const { value = [], error, retry } = useLoad("previews", address, load, { version: status().cases_revision, every: pollOfWork });
  const [command, exporting] = [useCommand(), useExport(kept)];
  const [withNotes, setWithNotes] = useState(false);
  const clips = kept.sightings.map((seen) => ({ seen, preview: value.find(({ sighting }) => sighting === seen.id) })).filter(({ preview }) => preview);
  const chosen = clips.find(({ seen }) => seen.id === state.address.seen) ?? clips[0];
  const send = (options) => command.run(() => allSaved().then(() => request(address, options)).then(() => refresh("previews")));
  const prepare = (ids) => send({ json: { ids } });
  useEffect(() => void prepare(kept.sightings.map((seen) => seen.id)), []);
  function choose({ seen, preview }) {
    go({ seen: seen.id }, { replace: true });
    if (["none", "waiting"].includes(preview.state)) prepare([seen.id]); // It goes to the head of the queue.
  }
  // A finished export that shows bystanders must not be mistaken here for the blurred one.
  const job = exporting.job?.redact || isUnderWay(exporting.job) ? exporting.job : undefined;
  const unwatched = kept.sightings.length - clips.filter(({ preview }) => isWatched(preview)).length;

  return html`
    <${Failure} error=${error} retry=${retry} /><${Failure} error=${command.error} />
    <div class="beside">
      <div>${chosen && html`<${Preview} key=${chosen.seen.id} ...${chosen} onPrepare=${() => prepare([chosen.seen.id])} />`}</div>
      <div class="stack">
        <section class="panel stack">
          <div class="row">
            <h2 class="grow">${counted(kept.sightings.length, "clip")}</h2>
            ${value.some(isUnderWay) && html`<${Button} kind="small" onClick=${() => send({ method: "DELETE" })}>Stop preparing<//>`}
          </div>
          <ol class="clips">${clips.map((clip) => html`<li key=${clip.seen.id}>
            <button aria-current=${clip === chosen} onClick=${() => choose(clip)}>
              <${Crop} id=${clip.seen.id} /><span class="grow"><b>${clip.seen.camera}</b> <time>${timeOf(clip.seen)}</time></span>
              <${ClipState} preview=${clip.preview} />
            </button>
          </li>`)}</ol>
        </section>
        <section class="panel stack" id="hand-over">
          <h2>Export</h2>
          <label class="check"><input type="checkbox" checked=${withNotes} onChange=${({ target }) => setWithNotes(target.checked)} />
            Include our notes and searches</label>
          <p class="quiet">${unwatched ? `You have not yet watched ${counted(unwatched, "clip")} to the end.` : "You have watched every clip."}</p>
          <${Button} icon="shield" kind=${job?.state === "done" ? "" : "primary"} disabled=${exporting.isBusy}
            onClick=${() => exporting.start({ redact: true, with_notes: withNotes })}>Make the export<//>
          <${ExportJob} kept=${kept} exporting=${{ ...exporting, job }} />
        </section>
      </div>
    </div>`;
}

export function ExportView({ openCase }) {
  const kept = currentCase();
  if (!kept) return html`<${NoCase} openCase=${openCase} />`;
  return html`<main class="export">
    <${ViewHeading} back=${{ to: { view: "case" }, label: "Case" }}>Check the blurring <span class="quiet">${kept.name}</span><//>
    ${kept.sightings.length ? html`<${Checking} key=${kept.id} kept=${kept} />` : html`<${Empty} icon="keep" title="The case has no sightings to hand over" />`}
  </main>`;
}
