// The case that is open, and keeping sightings in it. It follows everybody's changes.
import { keepCorrections } from "../route/corrections.js";
import { loaded, useLoad } from "../state/loading.js";
import { path, request } from "../state/requests.js";
import { pendingEffects, save } from "../state/saving.js";
import { isErased, may, status } from "../state/site.js";
import { state, update } from "../state/store.js";
import { tellUndoable } from "../state/toasts.js";
import { counted, placeAndTime } from "../ui/words.js";

export const NO_SUCH_CASE = 404;
export const casePath = (id = state.address.case) => path`cases/${id}`;
const isGone = () => state.loads.case?.error?.status === NO_SUCH_CASE;

export function useOpenCase() {
  const { case: id } = state.address;
  const { revision, cases_revision: casesRevision } = status();
  return useLoad("case", (may("operator") && id) || null, (signal) => request(casePath(id), { signal }), { version: `${revision} ${casesRevision}` });
}

// The open case as the server last gave it, with this tab's unsaved keeping and taking out drawn over it.
export function currentCase() {
  const stored = loaded("case");
  if (!stored || stored.id !== state.address.case || isGone()) return null;
  const entries = new Map([...stored.sightings, ...stored.taken_out].map((seen) => [seen.id, seen]));
  const takenOut = new Set(stored.taken_out.map((seen) => seen.id));
  for (const effect of pendingEffects("entries").filter((each) => each.case === stored.id)) {
    for (const seen of effect.added ?? []) if (!entries.has(seen.id)) entries.set(seen.id, seen);
    for (const id of effect.ids) takenOut[effect.isOut ? "add" : "delete"](id);
  }
  const shown = [...entries.values()].filter(({ id }) => !isErased(id));
  return {
    ...stored,
    sightings: shown.filter(({ id }) => !takenOut.has(id)),
    taken_out: shown.filter(({ id }) => takenOut.has(id)),
    lost: stored.lost.filter(({ id }) => !takenOut.has(id)),
  };
}

export const isKept = (id) => Boolean(currentCase()?.sightings.some((seen) => seen.id === id));

function changeEntries(id, label, action, json, effect) {
  save({ label, path: `${casePath(id)}/${action}`, json, reloads: ["case"], effect: { kind: "entries", case: id, ids: json.ids, ...effect } });
}

export const putBack = (ids, id = state.address.case) => changeEntries(id, "Putting back in the case", "put-back", { ids }, { isOut: false });

// `entry` is a sighting, or the notice of one that was lost.
export function takeOut(entry) {
  const { case: id } = state.address;
  changeEntries(id, "Taking out of the case", "take-out", { ids: [entry.id] }, { isOut: true });
  tellUndoable(`Took out ${entry.camera ? `the sighting on ${placeAndTime(entry)}` : "the notice"}.`, () => putBack([entry.id], id));
}

// `found` says which search found them. With no case open, the operator is first asked for one.
export function keep(sightings, found) {
  const { case: id } = state.address;
  if (!id || (isGone() && state.loads.case.key === id)) return update({ awaitingCase: { sightings, found } });
  const ids = sightings.map((seen) => seen.id);
  const added = sightings.map(({ id, camera, kind, start, time }) => ({ id, camera, kind, start, time, note: "", ...found }));
  changeEntries(id, `Keeping ${counted(ids.length, "sighting")}`, "sightings", { ids, ...found }, { isOut: false, added });
  keepCorrections(ids);
}

export const toggleKept = (seen, found) => (isKept(seen.id) ? takeOut(seen) : keep([seen], found));
