// Corrections to a route: which sightings are this person, and which are not, whatever the server has linked.
// They are kept with the open case, for everybody. With no case open, this tab keeps them until the person is kept.
//
// A corrected route is { sightings, dismissed }, both lists of ids. A correction is `shown`, the route's sightings as
// the operator saw them, and `marks`, by id: true for them, false for not them, and null to take a mark back.
import { go } from "../state/address.js";
import { loaded } from "../state/loading.js";
import { path } from "../state/requests.js";
import { pendingEffects, save } from "../state/saving.js";
import { may } from "../state/site.js";
import { state, update } from "../state/store.js";

const holdsAny = (route, ids) => route.sightings.some((id) => ids.includes(id));
const marked = (ids, mark) => Object.fromEntries(ids.map((id) => [id, mark]));
const marksOf = ({ sightings, dismissed }) => ({ ...marked(dismissed, false), ...marked(sightings, true) });
const idsMarked = (marks, mark) => Object.keys(marks).filter((id) => marks[id] === mark);

// As the server's CaseEditor.correct_route does it.
function withCorrection(routes, { shown, marks }) {
  const touched = routes.filter((route) => holdsAny(route, [...shown, ...idsMarked(marks, true)]));
  const all = Object.assign(marked(shown, true), ...touched.toReversed().map(marksOf), marks);
  return [...routes.filter((route) => !touched.includes(route)), { sightings: idsMarked(all, true), dismissed: idsMarked(all, false) }];
}

function caseRoutes() {
  const { case: id } = state.address;
  const stored = loaded("case")?.id === id ? loaded("case").routes : [];
  return pendingEffects("route").filter((effect) => effect.case === id).reduce(withCorrection, stored);
}

export const correctedRouteOf = (ids) => [...caseRoutes(), ...state.routes].find((route) => holdsAny(route, ids));

// The route that the address asks for. The address's own `without` serves a link that is opened in another tab.
export function addressedRoute() {
  const { follow, without } = state.address;
  const corrected = correctedRouteOf(follow);
  return corrected ? { sightings: [...new Set([...follow, ...corrected.sightings])], dismissed: corrected.dismissed } : { sightings: follow, dismissed: without };
}

function saveInCase(correction) {
  const id = state.address.case;
  save({ label: "A corrected route", path: path`cases/${id}/routes`, json: correction, reloads: ["case"], effect: { kind: "route", case: id, ...correction } });
}

// Moves this tab's corrections to the routes of some sightings into the open case.
export function keepCorrections(ids) {
  const moving = state.routes.filter((route) => holdsAny(route, ids));
  for (const route of moving) saveInCase({ shown: route.sightings, marks: marksOf(route) });
  update({ routes: state.routes.filter((route) => !moving.includes(route)) });
}

// `shown` holds sightings, with their people. Returns a function that takes the correction back.
export function correctRoute(shown, marks, joined = []) {
  const ids = shown.map((seen) => seen.id);
  const isOpen = ids.some((id) => state.shownRoute.some((seen) => seen.id === id)) && state.address.follow.length > 0;
  const before = marksOf(correctedRouteOf(ids) ?? { sightings: [], dismissed: isOpen ? state.address.without : [] });
  const inherited = correctedRouteOf(ids) ? {} : before;
  const correction = { shown: ids, marks: { ...inherited, ...marks } };
  if (state.address.case && may("operator")) {
    keepCorrections(ids);
    saveInCase(correction);
  } else {
    update({ routes: withCorrection(state.routes, correction) });
  }
  if (isOpen) {
    const now = correctedRouteOf(ids);
    const members = [...shown, ...joined].filter((seen) => now?.sightings.includes(seen.id));
    const follow = [...new Map(members.toReversed().map((seen) => [seen.person, seen.id])).values()].toReversed();
    if (follow.length) go({ follow, without: now.dismissed }, { replace: true });
  }
  const earlier = (id) => before[id] ?? (ids.includes(id) || null);
  return () => correctRoute(shown, Object.fromEntries(Object.keys(marks).map((id) => [id, earlier(id)])));
}
