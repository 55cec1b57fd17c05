// One sighting's details: its file, why it matched, and the captions that a site's own model is trained on.
import { queryOf } from "../state/address.js";
import { useLoad } from "../state/loading.js";
import { path, request } from "../state/requests.js";
import { pendingEffects, save } from "../state/saving.js";
import { may, status } from "../state/site.js";
import { state, update } from "../state/store.js";
import { tellUndoable } from "../state/toasts.js";
import { Button, Failure, IconButton, pictureOf, Ticks } from "../ui/controls.js";
import { submitted } from "../ui/input.js";
import { fileName } from "../ui/messages.js";
import { html, useLayoutEffect, useRef, useState } from "../ui/preact.js";

const CLIP_POLL_SECONDS = 1.5;
const PARTS = { head: "Head", top: "Top", bottom: "Legs", feet: "Feet", bag: "Bag" };
const tidy = (text) => text.trim().split(/\s+/).join(" ");

// A live sighting's clip comes only once its person has gone, so it is waited for.
export function useDetails(seen) {
  const key = seen ? path`sightings/${seen.id}` : null;
  const every = ({ value }) => value?.clip_coming && CLIP_POLL_SECONDS;
  return useLoad("sighting", key, (signal) => request(key, { signal }), { version: seen?.kind === "stream" && status().revision, every }).value;
}

function Slot({ id, slot }) {
  const shade = useRef();
  const [rows, columns] = [slot.map.length, slot.map[0].length];
  const name = PARTS[slot.name] ?? `Part ${slot.name}`;
  useLayoutEffect(() => {
    const dark = new ImageData(columns, rows);
    slot.map.flat().forEach((weight, place) => (dark.data[4 * place + 3] = 217 * (1 - weight)));
    shade.current.getContext("2d").putImageData(dark, 0, 0);
  }, [slot]);
  return html`<figure>
    <img src=${pictureOf(id)} alt="Where the search looked for: ${name}" /><canvas ref=${shade} width=${columns} height=${rows} />
    <figcaption><b>${name}</b> ${slot.words.map((entry) => entry.word).join(", ")}</figcaption>
  </figure>`;
}

function Why({ seen, words }) {
  const [isOpen, setOpen] = useState(false);
  const key = isOpen ? `${path`sightings/${seen.id}`}?${queryOf({ q: words })}` : null;
  const { value, error, isLoading, retry } = useLoad("why", key, (signal) => request(key, { signal }));
  return html`<details id="why" onToggle=${({ target }) => setOpen(target.open)}>
    <summary>Why it matched</summary>
    <${Failure} error=${error} retry=${retry} />
    ${isLoading && html`<progress aria-label="Working it out" />`}
    ${value && html`
      <${Ticks} parts=${value.parts} />
      <div class="slots">${value.slots?.map((slot) => html`<${Slot} id=${seen.id} slot=${slot} />`) ?? "This model cannot show where it looked."}</div>`}
  </details>`;
}

function setCaption(id, text, isStored) {
  const captions = path`sightings/${id}/captions`;
  const how = isStored ? { path: captions, json: { text } } : { path: `${captions}?${queryOf({ text })}`, method: "DELETE" };
  save({ label: `The description “${text}”`, ...how, reloads: ["sighting"], effect: { kind: "caption", id, text, isStored } });
}

function Captions({ seen, stored, words }) {
  const captions = new Set(stored);
  for (const { id, text, isStored } of pendingEffects("caption")) if (id === seen.id) captions[isStored ? "add" : "delete"](text);
  const draft = state.captionDrafts[seen.id] ?? "";
  const setDraft = (text) => update({ captionDrafts: { ...state.captionDrafts, [seen.id]: text || undefined } });
  function add() {
    if (tidy(draft)) setCaption(seen.id, tidy(draft), true);
    setDraft("");
  }
  function remove(text) {
    setCaption(seen.id, text, false);
    tellUndoable(`Removed the description “${text}”.`, () => setCaption(seen.id, text, true));
  }
  return html`<details id="captions">
    <summary>Describe them, to teach the search${captions.size ? ` (${captions.size})` : ""}</summary>
    <div class="stack">
      ${words && !captions.has(tidy(words)) && html`<p><${Button} onClick=${() => setCaption(seen.id, tidy(words), true)}>Confirm as “${words}”<//></p>`}
      <form class="row" onSubmit=${submitted(add)}>
        <input class="grow" aria-label="Describe this person" placeholder="Describe this person" maxlength="2000" required
          value=${draft} onInput=${({ target }) => setDraft(target.value)} />
        <button>Add</button>
      </form>
      <ul class="chips">${[...captions].map((text) => html`<li key=${text} class="chip">
        <span class="words">${text}</span><${IconButton} icon="cross" label="Remove ${text}" onClick=${() => remove(text)} /></li>`)}
      </ul>
    </div>
  </details>`;
}

// `words` are those that found it, or "" after a search with none.
export const Details = ({ seen, details, words }) => html`<div class="details panel">
  ${words && html`<${Why} seen=${seen} words=${words} />`}
  ${may("operator") && html`<${Captions} seen=${seen} stored=${details?.captions} words=${words} />`}
  <p class="quiet">${fileName(seen.source)} · sighting ${seen.id}</p>
</div>`;
