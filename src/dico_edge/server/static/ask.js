// Asking: words, a photo, cameras, a period and an area. Changing any of them sends all that has been typed.
import { address, browses, go, RESULTS, toggled } from "./address.js";
import { AreaDialog } from "./area.js";
import { PhotoDialog } from "./photo.js";
import { html, isShortcut, submitted, useEffect, useLayoutEffect, useRef, useState } from "./view.js";
import { counted } from "./words.js";

const TYPED = ["q", "since", "until", "between"];

function Moment({ name, label, example, ask }) {
  const picker = useRef();
  const picked = (event) => event.target.value && ask({ [name]: event.target.value.replace("T", " ") });
  return html`<span class="moment">
    <label>${label} <input name=${name} placeholder=${example} autocomplete="off" /></label>
    <button type="button" aria-label="Pick ${name} from a calendar" onClick=${() => picker.current.showPicker()}>
      <svg viewBox="0 0 16 16" aria-hidden="true"><path d="M2 3h12v11H2zM2 6.5h12M5 1v3M11 1v3" /></svg>
    </button>
    <input ref=${picker} type="datetime-local" class="unseen" tabindex="-1" aria-hidden="true" onChange=${picked} />
  </span>`;
}

function Cameras({ cameras, chosen, ask }) {
  const menu = useRef();
  useEffect(() => {
    const close = (event) => (event.key === "Escape" || !menu.current.contains(event.target)) && (menu.current.open = false);
    for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, close);
    return () => ["pointerdown", "keydown"].forEach((kind) => removeEventListener(kind, close));
  }, []);
  // An area belongs to the frame that it was drawn on.
  const choose = (camera) => () => ask({ camera: toggled(chosen, camera), zone: "", direction: "" });
  return html`<details class="menu" ref=${menu}>
    <summary>${chosen.length ? counted(chosen.length, "camera") : "All cameras"}</summary>
    <div>${cameras.map(({ camera }) => html`
      <label><input type="checkbox" checked=${chosen.includes(camera)} onChange=${choose(camera)} /> ${camera}</label>`)}</div>
  </details>`;
}

export function Ask({ site, reloadSite, again, children }) {
  const state = address.use();
  const [form, chooser] = [useRef(), useRef()];
  const [file, setFile] = useState(null);
  const [drawing, setDrawing] = useState(false);
  const [unfolded, setUnfolded] = useState(false);
  const [unsent, setUnsent] = useState(false);
  const away = state.follow.length > 0 || Boolean(state.view); // From the results, to which the filters belong.
  const typed = () => Object.fromEntries(TYPED.map((name) => [name, form.current[name].value.trim()]));
  const ask = (changes) => go({ ...typed(), ...RESULTS, top: "", ...changes });
  const noteTyping = () => setUnsent(Object.entries(typed()).some(([name, text]) => text !== address.get()[name]));

  useLayoutEffect(() => {
    for (const name of TYPED) form.current[name].value = state[name];
    setUnsent(false);
  }, TYPED.map((name) => state[name]));

  useLayoutEffect(() => {
    const take = (event) => {
      const [first] = (event.clipboardData ?? event.dataTransfer).files;
      if (first) event.preventDefault(), setFile(first);
    };
    const focus = (event) => event.key === "/" && isShortcut(event) && (event.preventDefault(), form.current.q.focus(), form.current.q.select());
    const handlers = Object.entries({ paste: take, drop: take, dragover: (event) => event.preventDefault(), keydown: focus });
    for (const pair of handlers) addEventListener(...pair);
    if (!away) form.current.q.focus();
    return () => handlers.forEach((pair) => removeEventListener(...pair));
  }, []);

  function submit() {
    const before = address.get();
    ask({ sort: browses(before) && typed().q ? "" : before.sort });
    if (address.get() === before) again();
  }
  const toCards = (event) => event.key === "ArrowDown" && (event.preventDefault(), document.querySelector(".card .open")?.focus());
  const chosenFile = (event) => (setFile(event.target.files[0] ?? null), (event.target.value = ""));

  return html`<header>
    <form ref=${form} role="search" onSubmit=${submitted(submit)} onInput=${noteTyping}>
      <div class="row ask">
        <h1><a href="#">dico-edge</a></h1>
        <input name="q" type="search" class="grow" aria-label="Description" maxlength="2000" autocomplete="off" onKeyDown=${toCards}
          placeholder="Describe the person: a child in a red jacket, no hat" />
        <button class="main">Search</button>
        <button type="button" title="Or paste one" onClick=${() => chooser.current.click()}>Photo…</button>
        <button type="button" class="narrow" hidden=${away} aria-expanded=${unfolded} onClick=${() => setUnfolded(!unfolded)}>Filters</button>
        ${children}
      </div>
      <div class="row wrap ends filters ${unfolded ? "unfolded" : ""} ${away ? "away" : ""}">
        <${Cameras} cameras=${site?.cameras ?? []} chosen=${state.camera} ask=${ask} />
        <button type="button" disabled=${!site?.cameras.length} onClick=${() => setDrawing(true)}>Area…</button>
        <${Moment} name="since" label="Since" example="yesterday 18:00" ask=${ask} />
        <${Moment} name="until" label="Until" example="06:00" ask=${ask} />
        <label>Hours <input name="between" placeholder="1-3pm" autocomplete="off" /></label>
        <label>Order <select value=${state.sort || (browses(state) ? "latest" : "")} onChange=${(event) => ask({ sort: event.target.value })}>
          <option value="" disabled=${browses(state)}>Best first</option>
          <option value="latest">Latest first</option>
          <option value="time">Earliest first</option>
        </select></label>
      </div>
      <p class="quiet unsent" hidden=${!unsent}>Not searched yet: press Enter.</p>
    </form>
    <input ref=${chooser} type="file" accept="image/*,.heic,.heif" aria-label="Photo" hidden onChange=${chosenFile} />
    ${file && html`<${PhotoDialog} file=${file} onClose=${() => setFile(null)} onChosen=${(photo) => (setFile(null), ask({ photo, sort: "" }))} />`}
    ${drawing && html`<${AreaDialog} site=${site} onNamed=${reloadSite} onClose=${() => setDrawing(false)} onChosen=${(area) => (setDrawing(false), ask(area))} />`}
  </header>`;
}
