// Asking: words, a photo and filters. Changing any of them searches with all that has been typed.
import { KeepWatching } from "../inbox/keep-watching.js";
import { go, NEW_SEARCH, searchOf } from "../state/address.js";
import { refresh } from "../state/loading.js";
import { state, update } from "../state/store.js";
import { Button } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { submitted } from "../ui/input.js";
import { html, useRef, useState } from "../ui/preact.js";
import { AreaDialog } from "./area.js";
import { countFilters, Filters } from "./filters.js";
import { ask, isUnsent, setTyped, typed } from "./searching.js";

function submit() {
  const before = searchOf(state.address);
  ask();
  if (searchOf(state.address) === before) refresh("search");
}

function toCards(event) {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  document.querySelector(".card .open")?.focus();
}

export function SearchForm() {
  const [description, chooser] = [useRef(), useRef()];
  const [showsFilters, setShowsFilters] = useState(false);
  const [drawsArea, setDrawsArea] = useState(false);
  const filters = countFilters(state.address);

  function chooseFile({ target }) {
    update({ photoFile: target.files[0] ?? null });
    target.value = ""; // So that the same file can be chosen again.
  }
  function beginAgain() {
    update({ typed: {} });
    go(NEW_SEARCH);
    description.current.focus();
  }

  return html`
    <form role="search" class="search-form" onSubmit=${submitted(submit)}>
      <div class="search-box">
        <${Icon} name="search" />
        <input ref=${description} name="q" aria-label="Description" value=${typed("q")} maxlength="2000" autocomplete="off" enterkeyhint="search"
          placeholder="Who are you looking for? A woman in a red jacket…" onInput=${({ target }) => setTyped("q", target.value)} onKeyDown=${toCards} />
        <span class="quiet unsent" hidden=${!isUnsent()}>Press Enter to search</span>
        <button class="primary">Search</button>
      </div>
      <div class="row tools">
        <${Button} icon="photo" title="Or paste or drop one" onClick=${() => chooser.current.click()}>Photo<//>
        <${Button} icon="filter" aria-expanded=${showsFilters} onClick=${() => setShowsFilters(!showsFilters)}>
          Filters${filters > 0 && html`<b class="count" aria-hidden="true">${filters}</b>`}<//>
        <${KeepWatching} />
        <${Button} icon="plus" onClick=${beginAgain}>New search<//>
      </div>
      ${showsFilters && html`<${Filters} onArea=${() => setDrawsArea(true)} />`}
    </form>
    <input ref=${chooser} type="file" accept="image/*,.heic,.heif" aria-label="Photo" hidden onChange=${chooseFile} />
    ${drawsArea && html`<${AreaDialog} onClose=${() => setDrawsArea(false)} />`}`;
}
