// The search and its results: the verdict, the people, and where they were seen.
import { browses, go, NEW_SEARCH, searchOf } from "../state/address.js";
import { may, status } from "../state/site.js";
import { state } from "../state/store.js";
import { Button, Empty, Failure, Message } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { plain } from "../ui/messages.js";
import { html, useLayoutEffect, useState } from "../ui/preact.js";
import { periodOf, Timeline, wholePeriod } from "../ui/timeline.js";
import { placeAndTime } from "../ui/words.js";
import { asMet, Cards, isThem, openRoute } from "./cards.js";
import { Chips } from "./chips.js";
import { Coverage } from "./coverage.js";
import { countFilters } from "./filters.js";
import { AskForReason, lacksReason } from "./reason.js";
import { SearchForm } from "./search-form.js";
import { ask, foundBy, PAGE, peopleShown, topOf } from "./searching.js";
import { SecondLook } from "./second-look.js";
import { Witness } from "./witness.js";

const ROOM_FOR_TIMELINE = "(min-width: 761px) and (min-height: 760px)";
const PICTURED_PINS = 8; // With no strong match to stand out, this many of the first people have a picture.
const NO_FILTERS = { camera: [], zone: "", direction: "", since: "", until: "", between: "" };

// It stays at the foot of the screen while the cards scroll, like the timeline of a recorder.
function ResultsTimeline({ result, footage, people, found, pointed, onPoint }) {
  const [isOpen, setOpen] = useState(() => matchMedia(ROOM_FOR_TIMELINE).matches);
  const [showsAll, setShowsAll] = useState(false);
  const { understood } = result;
  const coverage = { ...result.coverage, footage };
  const whole = wholePeriod(coverage, understood?.period ?? {});
  const close = periodOf(people.flatMap((person) => [asMet(person.best), ...(person.best.strong ? person.route : [])]));
  const range = (showsAll ? whole : close) ?? whole ?? close;
  const standsOut = (person) => person.best.strong || isThem(person);
  const pins = people.map((person, place) => {
    const hasPicture = person.person === pointed || (people.some(standsOut) ? standsOut(person) : place < PICTURED_PINS);
    const kind = hasPicture ? `${standsOut(person) ? "strong" : ""} ${person.person === pointed ? "pointed" : ""}` : "minor";
    const met = asMet(person.best);
    return { ...met, kind, label: placeAndTime(met), onOpen: () => openRoute(person, found), onPoint: () => onPoint(person.person) };
  });
  const trail = (people.find((person) => person.person === pointed) ?? people.find(standsOut))?.route;
  return range && html`<section class="dock ${isOpen ? "open" : ""}" aria-label="Timeline">
    <div class="row">
      <${Button} icon="timeline" kind="plain small title" aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}>Timeline<${Icon} name="chevron" /><//>
      ${isOpen && html`
        <p class="legend grow"><span><i class="searched" />Searched</span><span><i class="gap" />Not searched</span></p>
        ${whole && close && html`<${Button} kind="small" onClick=${() => setShowsAll(!showsAll)}>${showsAll ? "Zoom in" : "Whole period"}<//>`}`}
    </div>
    ${isOpen && html`
      <${Timeline} cameras=${coverage.cameras.map(({ camera }) => camera)} range=${range} pins=${pins} trail=${trail}
        coverage=${coverage} between=${understood?.period.between} />
      ${coverage.gaps_count > coverage.gaps.length && html`<p class="quiet">Only the ${coverage.gaps.length} longest gaps are drawn.</p>`}`}
  </section>`;
}

function NextStep({ kind }) {
  const { address } = state;
  if (kind === "empty_gallery" || (status().sightings === 0 && !status().sites.length)) {
    const isComing = status().indexing?.running;
    return html`<${Empty} icon="camera" title=${isComing ? "Waiting for the first people" : "There is nobody to search for yet"}>
      <p>${isComing ? "People will appear here by themselves as they are seen." : "Ask whoever runs this server to add recordings, or to connect a camera."}</p>
      <p hidden=${!may("operator")}>You can already describe somebody and press <b>Keep watching</b>, to be told when they come.</p>
      ${!isComing && html`<details><summary>If you run this server</summary>
        <p>In a terminal there, <code>dico-edge index</code> reads a folder of recordings, and <code>dico-edge watch</code> follows live cameras.</p>
      </details>`}
    <//>`;
  }
  return html`<${Empty} icon="search">
    <div class="row wrap">
      ${address.unlike.length > 0 && html`<${Button} onClick=${() => ask({ unlike: [] })}>Bring back those ruled out<//>`}
      ${countFilters(address) > 0 && html`<${Button} onClick=${() => ask(NO_FILTERS)}>Search all cameras at all times<//>`}
      <${Button} onClick=${() => go(NEW_SEARCH)}>Show the latest people<//>
    </div>
  <//>`;
}

const Order = ({ address }) => html`
  <select aria-label="Order" value=${address.sort || (browses(address) ? "latest" : "")} onChange=${({ target }) => ask({ sort: target.value })}>
    <option value="" disabled=${browses(address)}>Best first</option>
    <option value="latest">Latest first</option>
    <option value="time">Earliest first</option>
  </select>`;

function Results({ search, answer: { address: found, result, footage, hasMore } }) {
  const [pointed, setPointed] = useState(null);
  const { address } = state;
  const { verdict, understood } = result;
  const isStale = !search.value;
  const people = peopleShown(result);
  const sentence = isStale ? `Searching… These are still from ${foundBy(searchOf(found)).found_by}.` : verdict.sentence;
  const [headline, ...rest] = sentence.split(/(?<=[.…]) /);
  const showMore = () => go({ top: String(topOf(address) + 2 * PAGE) }, { replace: true });
  return html`
    <div class="understood" inert=${isStale && found.q !== address.q}><${Chips} understood=${understood} /></div>
    ${understood && html`<${Witness} understood=${understood} />`}
    <section class="verdict" aria-label="Verdict">
      <h2 id="verdict" aria-live="polite" aria-atomic="true">${headline} <span>${rest.join(" ")}</span></h2>
      <${Coverage} coverage=${result.coverage} isComplete=${verdict.complete} />
      <div class="row ending">
        <span role="status">${search.hasNewPeople && html`<${Button} icon="plus" kind="small news" onClick=${search.retry}>New people: search again<//>`}</span>
        <${Order} address=${address} />
      </div>
    </section>
    <${Failure} error=${search.error} retry=${search.retry} />
    <${SecondLook} search=${search} />
    ${result.warnings.map((warning) => html`<${Message} kind="warn">${plain(warning)}<//>`)}
    <${Cards} people=${people} found=${found} isBusy=${isStale} pointed=${pointed} onPoint=${setPointed} />
    ${!people.length && !isStale && html`<${NextStep} kind=${verdict.kind} />`}
    ${hasMore && html`<${Button} kind="more" disabled=${isStale} onClick=${showMore}>Show more<//>`}
    <p class="quiet caution">${people.length > 0 && "A match is a lead for you to check, not an identification."}</p>
    <${ResultsTimeline} result=${result} footage=${footage} people=${people} found=${found} pointed=${pointed} onPoint=${setPointed} />`;
}

export function SearchView({ search }) {
  const answer = search.value ?? search.previous;
  useLayoutEffect(() => {
    // On a phone, the keyboard would cover the people.
    if (!document.querySelector(".card:focus-within") && matchMedia("(pointer: fine), (pointer: none)").matches) document.querySelector("[name=q]").focus();
  }, []);
  return html`<main class="search">
    <h1 class="unseen">Search</h1>
    <${SearchForm} />
    ${lacksReason() ? html`<${AskForReason} takesFocus />` : answer ? html`<${Results} search=${search} answer=${answer} />` : html`
      <${Chips} />
      <${Failure} error=${search.error} retry=${search.retry} />
      ${!search.error && html`<p class="waiting" role="status"><progress /> Searching…</p>`}`}
  </main>`;
}
