// Making a case's export. The work is the server's, so it goes on through a reload, and colleagues see it too.
import { refresh, useLoad } from "../state/loading.js";
import { fileAddress, path, request } from "../state/requests.js";
import { allSaved, useCommand } from "../state/saving.js";
import { may, status } from "../state/site.js";
import { Button, Failure, Message } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { plain } from "../ui/messages.js";
import { html } from "../ui/preact.js";
import { counted, placeAndTime } from "../ui/words.js";
import { casePath } from "./open-case.js";

export const isUnderWay = (work) => ["waiting", "running"].includes(work?.state);
// For a poll of the server's work: quick while some goes on, and slow for what a colleague may start.
export const pollOfWork = ({ value }) => (value?.some(isUnderWay) ? 1 : 4);

export function useExport(kept) {
  const jobs = `${casePath(kept.id)}/exports`;
  const { value } = useLoad("export", jobs, (signal) => request(jobs, { signal }), { version: status().cases_revision, every: pollOfWork });
  const command = useCommand();
  const [job] = value ?? [];
  // It names the sightings that are on screen, so that the server can refuse if a colleague has changed the case.
  const start = (options) => command.run(async () => {
    await allSaved();
    await request(jobs, { json: { ids: kept.sightings.map((seen) => seen.id), ...options } }).finally(() => void refresh("case"));
    await refresh("export");
  });
  const cancel = () => command.run(() => request(path`exports/${job.id}`, { method: "DELETE" }).then(() => refresh("export")));
  return { job, start, cancel, error: command.error, isBusy: command.isBusy || isUnderWay(job) };
}

const sizeOf = (bytes) => `${Math.max(0.1, bytes / 1e6).toFixed(1)} MB`;

function Finished({ job, kept }) {
  const named = (ids) => kept.sightings.filter((seen) => ids.includes(seen.id)).map(placeAndTime);
  const contents = job.redact ? `Others are blurred, and notes are ${job.with_notes ? "included" : "left out"}.` : "Bystanders can be seen in it.";
  return html`
    <${Message} kind=${job.redact ? "good" : "warn"}>The export is ready: ${counted(job.clips, "sighting")}, ${sizeOf(job.bytes)}. ${contents}<//>
    ${job.case_changed && html`<${Message} kind="warn">The case has changed since. Export it again to include the changes.<//>`}
    ${job.in_doubt.length > 0 && html`<${Message} kind="warn">${counted(job.in_doubt.length, "clip has", "clips have")} moments to check before you hand it over.<//>`}
    ${named(job.missing_clips).map((name) => html`<${Message} kind="warn">No clip of ${name}, only a still: its recording has gone or cannot be read.<//>`)}
    <a hidden=${!job.redact && !may("admin")} class="button primary" href=${fileAddress(job.download)} download=${job.file_name}><${Icon} name="download" /><span>Download ${job.file_name}</span></a>`;
}

export function ExportJob({ kept, exporting: { job, cancel, error } }) {
  return html`<div class="stack" id="export-job">
    <${Failure} error=${error} />
    ${isUnderWay(job) && html`<div class="progress">
      <p>${job.state === "waiting" ? "Waiting for other work to finish…" : `Making the export: ${job.clips_done} of ${counted(job.clips, "clip")}`}</p>
      <${Button} kind="small" onClick=${cancel}>Cancel<//>
      <progress aria-label="Export" value=${job.progress} />
      <p class="quiet">You can leave this page and come back.</p>
    </div>`}
    <div class="stack" role="status">
      ${job?.state === "done" && html`<${Finished} job=${job} kept=${kept} />`}
      ${["failed", "outdated"].includes(job?.state) && html`<${Message} kind=${job.state === "failed" ? "bad" : "warn"}>${plain(job.message)}<//>`}
    </div>
  </div>`;
}
