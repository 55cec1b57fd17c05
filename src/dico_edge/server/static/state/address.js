// The address holds the investigation. It does so after the #, which is sent to no server and no proxy's log.
import { state, update } from "./store.js";

const LISTS = ["like", "unlike", "camera", "follow", "without", "unknown"];
export const FILTERS = ["camera", "since", "until", "between", "timezone", "zone", "direction", "text_filters"];
export const TYPED = ["q", "since", "until", "between"];
export const HOLD_IDS = ["like", "unlike", "follow", "without"];
const SEARCH = ["q", "photo", "like", "unlike", ...FILTERS, "sort"];
// `unknown` is what the witness does not know. `seen` is the sighting that plays, from second `at` of its source.
// `via` is the search that found a route, where that is no longer the present one. `tab` is the admin's.
const ALL = [...SEARCH, "unknown", "top", "follow", "without", "seen", "at", "via", "case", "view", "tab", "reason"];

export function parseAddress(text) {
  const query = new URLSearchParams(text);
  return Object.fromEntries(ALL.map((name) => [name, LISTS.includes(name) ? query.getAll(name) : (query.get(name) ?? "")]));
}

// Some fields of an object as a query string, without the empty ones.
export function queryOf(fields, names = Object.keys(fields)) {
  const pairs = names.flatMap((name) => [fields[name]].flat().filter(Boolean).map((value) => [name, value]));
  return new URLSearchParams(pairs).toString();
}

const blank = (names) => Object.fromEntries(names.map((name) => [name, LISTS.includes(name) ? [] : ""]));
export const TO_RESULTS = blank(["follow", "without", "seen", "at", "via", "view", "tab"]);
export const NEW_SEARCH = blank(ALL.filter((name) => name !== "case"));

export const linkTo = (changes) => `#${queryOf({ ...state.address, ...changes }, ALL)}`;
export const searchOf = (address) => queryOf(address, SEARCH);
export const browses = (address) => !address.q && !address.photo && !address.like.length;
export const toggled = (list, item) => (list.includes(item) ? list.filter((each) => each !== item) : [...list, item]);

export function viewOf({ view, follow }) {
  if (["case", "cases", "export", "inbox", "admin"].includes(view)) return view;
  return follow.length ? "route" : "search";
}

function arrive(link, how) {
  history[how]({ visited: true }, "", link);
  const address = parseAddress(link.slice(1));
  const stillTyped = Object.entries(state.typed).filter(([name]) => address[name] === state.address[name]);
  update({ address, openCase: address.case, typed: Object.fromEntries(stillTyped) });
}

export function go(changes, { replace = false } = {}) {
  if (linkTo(changes) !== linkTo({})) arrive(linkTo(changes), replace ? "replaceState" : "pushState");
}

// The open case stays open through Back and Forward. Only a link that names another case changes it.
function followLocation() {
  const address = parseAddress(location.hash.slice(1));
  if (state.openCase !== null && (history.state?.visited || !address.case)) address.case = state.openCase;
  arrive(`#${queryOf(address, ALL)}`, "replaceState");
}

addEventListener("popstate", followLocation);
followLocation();
