// A case: its name and notes, its sightings, what it has lost, and handing it over.
import { go, linkTo, parse, RESULTS } from "./address.js";
import { ChooseCase, pathOf } from "./keep.js";
import { pictureOf, request, useAction } from "./server.js";
import { erased } from "./status.js";
import { Failure, html, useLayoutEffect, useRef, useState } from "./view.js";
import { counted, when } from "./words.js";

const EXPORT_SECONDS = 3600;

// Saved when it is left. An answer that arrives meanwhile does not undo typing.
function Field({ label, value, save, tag = "input", ...limits }) {
  const field = useRef();
  const action = useAction();
  useLayoutEffect(() => void (document.activeElement !== field.current && (field.current.value = value)), [value]);
  return html`<label class="grow">${label}
    <${tag} ref=${field} ...${limits} onChange=${({ target }) => action.run(() => save(target.value))} />
    ${action.error && html`<span class="bad" role="alert">Not saved. ${action.error.message}</span>`}
  </label>`;
}

async function download(response) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = response.headers.get("Content-Disposition").split('"')[1];
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60e3);
  return { name: link.download, missing: JSON.parse(response.headers.get("Dico-Missing-Clips")) };
}

function HandOver({ keeper }) {
  const { kept } = keeper;
  const action = useAction();
  const [made, setMade] = useState(null);
  const exportIt = (redact) => () => action.run(async () => {
    setMade(null);
    await keeper.saved();
    setMade(await request(`${pathOf(kept.id)}/export`, { json: { redact }, seconds: EXPORT_SECONDS, read: download }));
  });
  const disabled = action.busy || !kept.sightings.length;
  return html`<section class="panel" id="hand-over">
    <h2>Hand over</h2>
    <p>A ZIP file of a report to print, the route, the clips, a CSV file and hashes. Clips have no sound.</p>
    <p><button class="main" disabled=${disabled} onClick=${exportIt(true)}>Export, redacted</button></p>
    <p class="quiet">Everything outside the person's box is blurred, and so is anybody else who was detected inside it.</p>
    <p><button disabled=${disabled} onClick=${exportIt(false)}>Export with bystanders visible</button></p>
    <div role="status">
      ${action.busy && html`<p class="info"><progress /> Cutting ${counted(kept.sightings.length, "clip")}…</p>`}
      ${made && html`<p class="info">Downloaded ${made.name}.</p>`}
      ${kept.sightings.filter((seen) => made?.missing.includes(seen.id)).map((seen) => html`
        <p class="warn">No clip of ${seen.camera} at ${when(seen)}, only its frame: its recording has been moved, changed or deleted, or cannot be read.</p>`)}
    </div>
    <${Failure} error=${action.error} />
  </section>`;
}

function Entry({ seen, keeper }) {
  const search = { ...parse(seen.search), case: keeper.kept.id };
  return html`<li class="entry">
    <a class="thumb" href=${linkTo({ ...search, follow: [seen.id], seen: seen.id })} aria-label="Play ${seen.camera} at ${when(seen)}">
      <img src=${pictureOf(seen.id)} alt="" loading="lazy" /></a>
    <div class="grow">
      <div class="row"><h3 class="grow">${seen.camera} · ${when(seen)}</h3><button class="small" onClick=${() => keeper.remove(seen.id)}>Take out</button></div>
      ${seen.found_by && html`<p class="quiet">Found by ${seen.search ? html`<a href=${linkTo(search)}>${seen.found_by}</a>` : seen.found_by}</p>`}
      <${Field} label="Note" value=${seen.note} maxlength="2000" save=${(note) => keeper.change("/sightings", { json: { ids: [seen.id], note } })} />
    </div>
  </li>`;
}

export function Case({ keeper }) {
  const { kept, answer } = keeper;
  const gone = erased.use();
  const action = useAction();
  const back = html`<button onClick=${() => go({ view: "" })}>← Search</button>`;
  useLayoutEffect(() => void scrollTo(0, 0), []);
  if (!kept) {
    return html`<main class="case">
      <div class="row">${back}<h2>Cases</h2></div>
      <${Failure} error=${answer.error} retry=${answer.retry} />
      <section class="panel"><${ChooseCase} onChosen=${(id) => go({ case: id })} /></section>
    </main>`;
  }
  const save = (name) => (text) => keeper.change("", { method: "PATCH", json: { [name]: text } });
  const deleteIt = () => confirm(`Delete the case “${kept.name}” and its notes? Its sightings stay in the gallery.`) &&
    action.run(() => request(pathOf(kept.id), { method: "DELETE" }).then(() => go({ ...RESULTS, case: "" })));
  return html`<main class="case" key=${kept.id}>
    <div class="row wrap">
      ${back}<span class="grow" /><button onClick=${() => go({ case: "" })}>Other cases</button><button onClick=${deleteIt}>Delete</button>
    </div>
    <${Failure} error=${action.error} />
    <div class="beside">
      <section class="panel">
        <div class="row wrap">
          <${Field} label="Name" value=${kept.name} maxlength="200" save=${save("name")} />
          <${Field} label="Reference" value=${kept.reference} maxlength="200" save=${save("reference")} />
        </div>
        <${Field} label="Notes" tag="textarea" rows="3" value=${kept.notes} maxlength="10000" save=${save("notes")} />
        ${kept.lost.map((lost) => html`<p class="warn lost">${lost.summary} <button onClick=${() => keeper.remove(lost.id)}>Remove this notice</button></p>`)}
        ${!kept.sightings.length && html`<p class="quiet">No sightings yet. Choose Keep on a card or a route.</p>`}
        <ol>${kept.sightings.filter((seen) => !gone.has(seen.id)).map((seen) => html`<${Entry} key=${seen.id} seen=${seen} keeper=${keeper} />`)}</ol>
      </section>
      <${HandOver} keeper=${keeper} />
    </div>
  </main>`;
}
