// Judging: the verdict, and a card for each person. A card acts on the search that found it, whatever is asked since.
import { address, browses, FILTERS, foundBy, go, searchOf, written } from "./address.js";
import { Chips } from "./chips.js";
import { Coverage } from "./coverage.js";
import { bytesOf, photoNamed } from "./photo.js";
import { pictureOf, request, useAnswer } from "./server.js";
import { erased, status, useErasureOf } from "./status.js";
import { Failure, html, isShortcut, useLayoutEffect, useRef } from "./view.js";
import { asked, counted, hundredths, when } from "./words.js";

const PAGE = 24;
const PLAINLY_NOT = 0.2; // A fit under this holds a hit below the bar.
const topOf = (state) => Number(state.top) || PAGE;

async function search(state, signal) {
  const photo = state.photo && photoNamed(state.photo);
  if (state.photo && !photo) throw new Error("This search used a photo, and photos are not kept. Add it again, or remove it from the search.");
  const browsing = browses(state);
  const wanted = { ...state, top: topOf(state) + state.unlike.length, people: true, sort: state.sort || (browsing && "latest") };
  if (photo) wanted.box = "0,0,1,1";
  const query = written(wanted, ["q", "like", ...(browsing ? [] : ["unlike"]), ...FILTERS, "sort", "top", "people", "box"]);
  const revision = status.get().revision;
  const result = await request(`search?${query}`, { body: photo ? bytesOf(photo) : undefined, signal });
  return { state, result, revision, more: result.people.length >= wanted.top };
}

export function useSearch() {
  const state = address.use();
  return useAnswer(`${searchOf(state)} ${topOf(state)}`, (signal) => search(state, signal), erased.use());
}

export const Parts = ({ parts }) => parts.length > 0 && html`<ul class="parts">${parts.map((part) => {
  const [kind, mark] = part.fit >= 0.5 ? ["fits", "✓"] : part.fit >= PLAINLY_NOT ? ["unsure", "?"] : ["misfit", "✗"];
  return html`<li class=${kind} title="Fit ${hundredths(part.fit)}">${mark} ${asked(part)}</li>`;
})}</ul>`;

export const Strength = ({ hit }) => html`<span class="strength ${hit.strong ? "strong" : ""}">${hit.strong ? "Strong" : "Weak"} ${hundredths(hit.strength)}</span>`;

function Card({ person, found, keeper }) {
  const { best, sightings, route } = person;
  const state = address.get();
  const others = (ids) => ids.filter((id) => !sightings.includes(id));
  const isThem = others(state.like).length < state.like.length;
  const via = searchOf(found) === searchOf(state) ? "" : searchOf(found) || "sort=latest";
  const cameras = [...new Set(route.map((stop) => stop.camera))];
  const them = () => go({ like: isThem ? others(state.like) : [...state.like, best.id], sort: browses(state) ? "" : state.sort });
  const notThem = () => go({ like: others(state.like), unlike: [...state.unlike, best.id] });
  return html`<li class="card ${isThem ? "them" : ""}" data-id=${best.id}>
    <button class="open" title="Play, and follow their route" onClick=${() => go({ follow: isThem ? state.like : [best.id], seen: best.id, via })}>
      <img src=${pictureOf(best.id)} alt="" loading="lazy" />
      ${!browses(found) && html`<${Strength} hit=${best} />`}
      <b>${best.camera}</b><span>${when(best)}</span>
      <span class="quiet">${counted(sightings.length, "sighting")}${cameras.length > 1 ? `, ${cameras.length} cameras` : ""}</span>
    </button>
    <${Parts} parts=${best.parts} />
    <div class="choices">
      <button data-key="y" aria-pressed=${isThem} onClick=${them}>This is them</button>
      <button data-key="n" onClick=${notThem}>Not them</button>
      <button data-key="k" aria-pressed=${keeper.holds(best.id)} onClick=${() => keeper.toggle(best.id, foundBy(searchOf(found)))}>
        ${keeper.holds(best.id) ? "Kept" : "Keep"}</button>
    </div>
  </li>`;
}

function verdict(people, state) {
  const shown = counted(people.length, "person", "people");
  if (!people.length) return status.get().sightings === 0 ? "This gallery has no sightings yet." : "Nobody was seen there at those times.";
  if (browses(state)) return `The ${state.sort === "time" ? "earliest" : "latest"} ${shown}.`;
  const unjudged = people.filter((person) => !person.sightings.some((id) => state.like.includes(id)));
  const [strong, other] = [unjudged.filter((person) => person.best.strong).length, unjudged.length < people.length ? " other" : ""];
  return strong ? `${counted(strong, `${other} strong match`, `${other} strong matches`)} among the best ${shown}.` : `No${other} strong match. The nearest people are shown.`;
}

function Cards({ people, found, keeper, busy }) {
  const list = useRef();
  const focused = useRef(-1);
  // A card that is ruled out goes, and the next takes its place under the keys.
  useLayoutEffect(() => {
    if (focused.current >= 0 && document.activeElement === document.body) {
      list.current.children[Math.min(focused.current, people.length - 1)]?.firstElementChild.focus({ preventScroll: true });
    }
  }, [people.map((person) => person.best.id).join()]);
  const placeOf = (event) => [...list.current.children].indexOf(event.target.closest(".card"));
  function onKey(event) {
    if (!isShortcut(event)) return;
    const [cards, place] = [list.current.children, placeOf(event)];
    const columns = getComputedStyle(list.current).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    const choice = [...cards[place].querySelectorAll("[data-key]")].find((button) => button.dataset.key === event.key.toLowerCase());
    if (step) (place + step < 0 ? document.querySelector("[name=q]") : cards[place + step]?.firstElementChild)?.focus();
    if (step || choice) event.preventDefault(), choice?.click();
  }
  return html`<ol class="cards" ref=${list} aria-label="People" aria-busy=${busy} onKeyDown=${onKey} onFocusIn=${(event) => (focused.current = placeOf(event))}>
    ${people.map((person) => html`<${Card} key=${person.person} person=${person} found=${found} keeper=${keeper} />`)}
  </ol>`;
}

export function Judge({ answer, site, keeper, hidden }) {
  const [state, gone, { revision }] = [address.use(), erased.use(), status.use()];
  const { value, error, stale, retry } = answer;
  useErasureOf(value?.result.people.flatMap((person) => person.sightings) ?? []);
  if (!value) {
    return html`<main hidden=${hidden}>
      <${Chips} state=${state} /><${Failure} error=${error} retry=${retry} />${!error && html`<p id="verdict" role="status">Searching…</p>`}
    </main>`;
  }
  const { result, state: found } = value;
  const people = result.people.filter(({ best, sightings }) => !gone.has(best.id) && !sightings.some((id) => state.unlike.includes(id)));
  return html`<main hidden=${hidden}>
    <div inert=${stale && found.q !== state.q}><${Chips} state=${found} understood=${result.understood} /></div>
    <${Coverage} coverage=${result.coverage} period=${result.understood.period} cameras=${site?.cameras ?? []}>
      <h2 id="verdict" role="status">${stale ? `Searching… These are still from ${foundBy(searchOf(found)).found_by}.` : verdict(people, found)}</h2>
      ${result.warnings.map((warning) => html`<p class="warn">${warning}</p>`)}
      ${!stale && value.revision && revision !== value.revision && html`
        <p class="info">The gallery has changed since this search. <button onClick=${retry}>Search again</button></p>`}
    <//>
    <${Cards} people=${people} found=${found} keeper=${keeper} busy=${stale} />
    ${value.more && html`<button class="more" disabled=${stale} onClick=${() => go({ top: topOf(state) + 2 * PAGE }, { replace: true })}>Show more</button>`}
  </main>`;
}
