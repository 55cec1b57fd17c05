// Running the search that the address holds, and changing it.
import { browses, FILTERS, go, parseAddress, queryOf, searchOf, TO_RESULTS, TYPED } from "../state/address.js";
import { refresh, useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { isErased, status } from "../state/site.js";
import { state, update } from "../state/store.js";
import { tell, tellFailure, tellUndoable } from "../state/toasts.js";
import { useEffect, useRef } from "../ui/preact.js";
import { counted } from "../ui/words.js";
import { maySearch } from "./reason.js";

export const PAGE = 24;
export const topOf = (address) => Number(address.top) || PAGE;
export const typed = (name) => state.typed[name] ?? state.address[name];
export const setTyped = (name, text) => update({ typed: { ...state.typed, [name]: text } });
export const isUnsent = () => TYPED.some((name) => typed(name).trim() !== state.address[name]);

function photoBytes(name) {
  const picture = state.photos[name];
  if (!picture) throw new Error("This search used a photo, and photos are not kept. Add it again, or remove it from the search.");
  return Uint8Array.from(atob(picture.split(",")[1]), (letter) => letter.charCodeAt(0));
}

// What a search, or an alert that is made from it, asks the server for.
export function askedOf(address) {
  const fields = { ...address, box: address.photo && "0,0,1,1" }; // The photo is a crop already.
  const query = queryOf(fields, ["q", "like", "unlike", ...FILTERS, "box"]);
  return { query, body: address.photo ? photoBytes(address.photo) : undefined };
}

async function search(address, signal) {
  const { query, body } = askedOf(address);
  const top = topOf(address) + address.unlike.length;
  const rest = queryOf({ top, people: true, sort: address.sort || (browses(address) && "latest") });
  // A live camera's footage grows, so the timeline needs to know how far it went when it was searched.
  const asking = [request(`search?${[query, rest].filter(Boolean).join("&")}`, { body, signal }), request("cameras", { signal })];
  const [result, { cameras: footage }] = await Promise.all(asking);
  return { address, footage, result, hasMore: result.people.length >= top };
}

// The search runs only while its results are shown, and they are kept while the operator is elsewhere.
export function useSearch(isShown) {
  const shown = useRef(null);
  if (isShown) shown.current = state.address;
  const address = shown.current;
  const key = address && maySearch() ? `${searchOf(address)} ${topOf(address)} ${address.reason}` : null;
  const found = useLoad("search", key, (signal) => search(address, signal), { version: state.erased.length });
  const { verdict, understood } = found.value?.result ?? {};
  const periodIsOver = Date.parse(understood?.period.until) < Date.now() && !status().indexing?.in_hand;
  const hasNewPeople = status().arrivals > verdict?.arrivals;
  // With no cards on screen, nothing can move under the operator's hand, so the page catches up by itself.
  const hasFirstFootage = verdict?.kind === "empty_gallery" && status().coverage?.cameras.length > 0;
  const catchesUp = isShown && (hasFirstFootage || (hasNewPeople && verdict.people === 0));
  useEffect(() => void (catchesUp && refresh("search")), [catchesUp, status().arrivals]);
  return { ...found, hasNewPeople: hasNewPeople && !catchesUp && !periodIsOver };
}

export function peopleShown({ people, verdict }) {
  const isRuledOut = ({ person, sightings }) => verdict.ruled_out.includes(person) || sightings.some((id) => state.address.unlike.includes(id));
  return people.filter((person) => !isErased(person.best.id) && !isRuledOut(person));
}

// Words that were only added to, or only cut down, describe the same person.
function describesAnother(before, after) {
  const [old, fresh] = [before, after].map((text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []);
  const holdsAll = (words, others) => others.every((word) => words.includes(word));
  return !holdsAll(old, fresh) && !holdsAll(fresh, old);
}

// Searches with all that has been typed, and with `changes`.
export function ask(changes = {}) {
  const before = state.address;
  const fields = Object.fromEntries(TYPED.map((name) => [name, typed(name).trim()]));
  const { photo, like, unlike } = before;
  const isAnother = describesAnother(before.q, fields.q);
  const afresh = isAnother ? { photo: "", like: [], unlike: [], unknown: [] } : {};
  const sort = browses(before) && fields.q ? "" : before.sort;
  update({ typed: {} });
  go({ ...fields, ...afresh, sort, ...TO_RESULTS, top: "", ...changes });
  const judged = like.length + unlike.length;
  if (isAnother && (photo || judged)) {
    const dropped = [photo && "the photo", judged && `the ${counted(judged, "person", "people")} you had judged`];
    tell(`This is a new search, without ${dropped.filter(Boolean).join(" or ")}.`, { label: "Keep them in", run: () => go({ photo, like, unlike }) });
  }
}

// Takes something out of the search, so that Undo puts it back.
export function removeFromSearch(what, changes) {
  const before = Object.fromEntries(Object.keys(changes).map((name) => [name, state.address[name]]));
  ask(changes);
  tellUndoable(`Removed “${what}” from the search.`, () => go(before));
}

let rewordings = Promise.resolve();

// Has the server change things in the description, one after another, leaving the operator's other words as they are.
// `apply` is given the new text. Quick clicks queue up, so that each works on the last one's result.
export function reword(changes, apply = (q) => ask({ q })) {
  async function rewordNow() {
    const before = typed("q");
    let text = before;
    for (const change of changes) {
      ({ text } = await request("reword", { json: { text, text_filters: state.address.text_filters !== "false", ...change } }));
    }
    return typed("q") === before ? apply(text) : rewordNow();
  }
  rewordings = rewordings.then(rewordNow).catch((error) => tellFailure(`The description was not changed. ${error.message}`));
}

// What a case keeps of a search. The words go into its report, so they name no other sighting or camera.
export function foundBy(search) {
  const { q, photo, like } = parseAddress(search);
  const ways = [q && `“${q}”`, photo && "likeness to a photo", like.length && `likeness to ${counted(like.length, "sighting")}`];
  return { found_by: ways.filter(Boolean).join(" and ") || "browsing by time", search };
}
