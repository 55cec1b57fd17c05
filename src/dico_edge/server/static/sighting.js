// One sighting's facts: why it matched, and the captions that a site's own model is trained on.
import { Parts } from "./judge.js";
import { pictureOf, request, useAction, useAnswer } from "./server.js";
import { Failure, html, submitted, useLayoutEffect, useRef, useState } from "./view.js";

function Slot({ id, slot }) {
  const shade = useRef();
  const [rows, columns] = [slot.map.length, slot.map[0].length];
  useLayoutEffect(() => {
    const dark = new ImageData(columns, rows);
    slot.map.flat().forEach((weight, place) => (dark.data[4 * place + 3] = 217 * (1 - weight)));
    shade.current.getContext("2d").putImageData(dark, 0, 0);
  }, [slot]);
  return html`<figure>
    <img src=${pictureOf(id)} alt="Where slot ${slot.name} looked" /><canvas ref=${shade} width=${columns} height=${rows} />
    <figcaption>${slot.name} <b>${slot.score.toFixed(2)}</b><br />${slot.words.map((entry) => entry.word).join(", ")}</figcaption>
  </figure>`;
}

// `words` are those that found it, or "" after a search with none.
export function SightingFacts({ seen, words }) {
  const path = `sightings/${encodeURIComponent(seen.id)}`;
  const [asksWhy, setAsksWhy] = useState(false);
  const captions = useAnswer(path, async (signal) => (await request(path, { signal })).captions);
  const why = useAnswer(asksWhy ? words : null, (signal) => request(`${path}?${new URLSearchParams({ q: words })}`, { signal }));
  const action = useAction();
  const add = (text) => request(`${path}/captions`, { json: { text } }).then(captions.set);
  const remove = (text) => request(`${path}/captions?${new URLSearchParams({ text })}`, { method: "DELETE" }).then(captions.set);
  const confirmed = captions.value?.includes(words.split(/\s+/).join(" "));
  return html`<div class="facts">
    <p class="quiet">${seen.source} · ${seen.id}</p>
    ${words && html`<details id="why" onToggle=${(event) => setAsksWhy(event.target.open)}>
      <summary>Why it matched</summary>
      <${Failure} error=${why.error} />
      ${why.value && html`<${Parts} parts=${why.value.parts} />
        <div class="slots">${why.value.slots?.map((slot) => html`<${Slot} id=${seen.id} slot=${slot} />`) ?? "This model has no slots to explain a match with."}</div>`}
    </details>`}
    <details id="captions">
      <summary>Captions, to train on${captions.value?.length ? ` (${captions.value.length})` : ""}</summary>
      ${words && !confirmed && html`<p><button onClick=${() => action.run(() => add(words))}>Confirm as “${words}”</button></p>`}
      <form class="row" onSubmit=${submitted(({ text }, form) => action.run(() => add(text).then(() => form.reset())))}>
        <input name="text" class="grow" aria-label="Describe this person" placeholder="Describe this person" maxlength="2000" required />
        <button>Save</button>
      </form>
      <ul>${captions.value?.map((text) => html`<li>${text} <button aria-label="Remove ${text}" onClick=${() => action.run(() => remove(text))}>×</button></li>`)}</ul>
      <${Failure} error=${action.error} />
    </details>
  </div>`;
}
