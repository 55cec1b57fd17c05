// The address holds the investigation. It does so after the #, which is sent to no server and no proxy's log.
import { shared } from "./view.js";
import { counted } from "./words.js";

const LISTS = ["like", "unlike", "camera", "follow", "without"];
export const FILTERS = ["camera", "since", "until", "between", "timezone", "zone", "direction"];
const SEARCH = ["q", "photo", "like", "unlike", ...FILTERS, "sort"];
const ALL = [...SEARCH, "top", "follow", "without", "seen", "via", "case", "view"];
export const HOLD_IDS = ["like", "unlike", "follow", "without"];
export const RESULTS = { follow: [], without: [], seen: "", via: "", view: "" }; // The changes that lead back to them.

export function parse(text) {
  const query = new URLSearchParams(text);
  return Object.fromEntries(ALL.map((name) => [name, LISTS.includes(name) ? query.getAll(name) : (query.get(name) ?? "")]));
}

export function written(state, names = ALL) {
  const pairs = names.flatMap((name) => [state[name]].flat().filter(Boolean).map((value) => [name, value]));
  return new URLSearchParams(pairs).toString();
}

export const address = shared(parse(location.hash.slice(1)));
addEventListener("popstate", () => address.set(parse(location.hash.slice(1))));

export const linkTo = (changes) => `#${written({ ...address.get(), ...changes })}`;

export function go(changes, { replace = false } = {}) {
  if (linkTo(changes) === linkTo({})) return;
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(changes));
  address.set(parse(location.hash.slice(1)));
}

export const searchOf = (state) => written(state, SEARCH);
export const browses = (state) => !state.q && !state.photo && !state.like.length;
export const toggled = (list, item) => (list.includes(item) ? list.filter((each) => each !== item) : [...list, item]);

// What a case keeps of a search. The words go into its report, so they name no other sighting or camera.
export function foundBy(search) {
  const { q, photo, like } = parse(search);
  const ways = [q && `“${q}”`, photo && "likeness to a photo", like.length && `likeness to ${counted(like.length, "sighting")}`];
  return { found_by: ways.filter(Boolean).join(" and ") || "browsing by time", search };
}
