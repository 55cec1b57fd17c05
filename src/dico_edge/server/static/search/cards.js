// A card for each person. A card acts on the search that found it, whatever has been asked since.
import { isKept, toggleKept } from "../cases/open-case.js";
import { correctedRouteOf } from "../route/corrections.js";
import { browses, go, searchOf } from "../state/address.js";
import { may } from "../state/site.js";
import { state } from "../state/store.js";
import { tellUndoable } from "../state/toasts.js";
import { Button, Crop, Strength, Ticks } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { isInView, isShortcut } from "../ui/input.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";
import { dayOf, placeAndTime, timeOf } from "../ui/words.js";
import { foundBy } from "./searching.js";

let lastOpened = null; // The person whose route was opened. Their card gets the focus back.

const without = (ids, { sightings }) => ids.filter((id) => !sightings.includes(id));
export const isThem = (person) => without(state.address.like, person).length < state.address.like.length;

// A hit as of the moment when it met the search's period and area, which may be well after it began.
export const asMet = (hit) => ({ ...hit, time: hit.met_time, start: hit.met });

export function openRoute(person, found) {
  const { best, sightings } = person;
  const corrected = correctedRouteOf(sightings);
  const anchor = sightings.find((id) => corrected?.sightings.includes(id)) ?? best.id;
  const via = searchOf(found) === searchOf(state.address) ? "" : searchOf(found) || "sort=latest";
  lastOpened = person.person;
  go({ follow: isThem(person) ? state.address.like : [anchor], seen: best.id, at: best.met > best.start ? String(best.met) : "", via });
}

function toggleThem(person) {
  const { address } = state;
  go({ like: isThem(person) ? without(address.like, person) : [...address.like, person.best.id], sort: browses(address) ? "" : address.sort });
}

function ruleOut(person) {
  const liked = state.address.like.filter((id) => person.sightings.includes(id));
  go({ like: without(state.address.like, person), unlike: [...state.address.unlike, person.best.id] });
  tellUndoable(`Ruled out the person on ${placeAndTime(asMet(person.best))}.`, () =>
    go({ like: [...state.address.like, ...liked], unlike: without(state.address.unlike, person) }));
}

function Card({ person, found, isPointed, onPoint }) {
  const { best, sightings, route } = person;
  const met = asMet(best);
  const cameras = new Set(route.map((stop) => stop.camera)).size;
  return html`<li class="card ${isThem(person) ? "them" : ""} ${isPointed ? "pointed" : ""}" data-id=${best.id} data-person=${person.person}
    onPointerEnter=${onPoint} onFocusIn=${onPoint}>
    <button class="open" title="Play, and follow their route" onClick=${() => openRoute(person, found)}>
      <span class="picture">
        <${Crop} id=${best.id} />
        ${isThem(person) ? html`<span class="tag strong"><${Icon} name="check" />Them</span>` : !browses(found) && html`<${Strength} strong=${best.strong} />`}
        <span class="play"><${Icon} name="play" /></span>
      </span>
      <span class="where"><b>${best.camera}</b> <time>${timeOf(met)}</time></span>
      <span class="quiet where">
        <span>${cameras > 1 ? `On ${cameras} cameras` : `Seen ${["once", "twice"][sightings.length - 1] ?? `${sightings.length} times`}`}</span>
        ${" "}<span>${met.time && dayOf(met.time)}</span>
      </span>
    </button>
    <${Ticks} parts=${best.parts} />
    <div class="judging" role="group" aria-label=${placeAndTime(met)}>
      <${Button} icon="check" kind="yes" data-key="y" aria-pressed=${isThem(person)} onClick=${() => toggleThem(person)}>This is them<//>
      <${Button} data-key="n" onClick=${() => ruleOut(person)}>Not them<//>
      ${may("operator") && html`<${Button} icon="keep" data-key="k" aria-pressed=${isKept(best.id)} onClick=${() => toggleKept(best, foundBy(searchOf(found)))}>
        ${isKept(best.id) ? "Kept" : "Keep"}<//>`}
    </div>
  </li>`;
}

function onKey(event) {
  const card = event.target.closest(".card");
  if (!card || !isShortcut(event)) return;
  const cards = [...card.parentElement.children];
  const columns = cards.filter((each) => each.offsetTop === cards[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const choice = [...card.querySelectorAll("[data-key]")].find((button) => button.dataset.key === event.key.toLowerCase());
  if (!step && !choice) return;
  event.preventDefault();
  const place = cards.indexOf(card) + step;
  if (place < 0) document.querySelector("[name=q]").focus();
  else if (step) cards[place] && focusOn(cards[place]);
  else if (!isInView(card.querySelector(".picture"))) focusOn(card); // Nobody is judged unseen.
  else if (!event.repeat) choice.click();
}

function focusOn(card, { scroll = true } = {}) {
  card.querySelector(".open").focus({ preventScroll: true });
  if (scroll) card.scrollIntoView({ block: "nearest" });
}

export function Cards({ people, found, isBusy, pointed, onPoint }) {
  const list = useRef();
  const cardOf = (person) => [...(list.current?.children ?? [])].find((card) => card.dataset.person === person);
  // This is read before the cards are drawn again, since one that moves or goes loses the focus.
  const focused = list.current?.querySelector(".card:focus-within");
  const before = focused && { person: focused.dataset.person, place: [...list.current.children].indexOf(focused), byKeys: focused.matches(":has(:focus-visible)") };
  useLayoutEffect(() => {
    const card = before && (cardOf(before.person) ?? list.current.children[Math.min(before.place, people.length - 1)]);
    if (card) focusOn(card, { scroll: before.byKeys });
  }, [people.map((person) => person.person).join()]);
  useLayoutEffect(() => {
    if (cardOf(lastOpened)) focusOn(cardOf(lastOpened));
    lastOpened = null;
  }, []);
  return html`<ol class="cards" ref=${list} aria-label="People" aria-busy=${isBusy} onKeyDown=${onKey}>${people.map((person) => html`
    <${Card} key=${person.person} person=${person} found=${found} isPointed=${person.person === pointed} onPoint=${() => onPoint(person.person)} />`)}
  </ol>`;
}
