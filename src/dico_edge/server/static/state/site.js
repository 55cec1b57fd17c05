// Keeping up with the site: whether the server answers, what it holds, and which sightings have been erased.
import { useLayoutEffect } from "../ui/preact.js";
import { counted } from "../ui/words.js";
import { go, HOLD_IDS } from "./address.js";
import { loaded, refresh, refreshFailed, useLoad } from "./loading.js";
import { request } from "./requests.js";
import { sendEdits } from "./saving.js";
import { state, update } from "./store.js";

const POLL_SECONDS = 2;
const PATIENCE_SECONDS = 10;
const MOST_CHECKED = 2500; // Ids in one request's body.

export const status = () => loaded("status") ?? {};
export const site = () => loaded("site") ?? { cameras: [], zones: [] };
const ROLES = ["viewer", "operator", "admin"];
// It only hides what the server would refuse.
export const may = (role) => ROLES.indexOf(status().user?.role) >= ROLES.indexOf(role);
export const isErased = (id) => state.erased.includes(id);

async function loadStatus(signal) {
  const wasAway = state.interrupted || state.loads.status?.error;
  const found = await request("status", { signal, seconds: PATIENCE_SECONDS });
  if (found.user.name && found.user.name !== state.signedInAs) update({ signedInAs: found.user.name });
  if (wasAway) {
    update({ interrupted: false, recoveries: state.recoveries + 1 });
    setTimeout(() => (refreshFailed(), sendEdits()));
  }
  return found;
}

export function useSite() {
  const every = () => POLL_SECONDS;
  useLoad("status", "", loadStatus, { every });
  useLoad("health", "", (signal) => request("health", { signal, seconds: PATIENCE_SECONDS }), { every });
  const { revision } = status();
  useLoad("site", revision ? "" : null, (signal) => request("cameras", { signal }), { version: revision });
  useLayoutEffect(() => {
    const catchUp = () => ["status", "health", "inbox"].forEach(refresh);
    sendEdits();
    addEventListener("online", catchUp);
    addEventListener("visibilitychange", catchUp);
    return () => ["online", "visibilitychange"].forEach((kind) => removeEventListener(kind, catchUp));
  }, []);
}

// Another sighting of the same person, from which a route goes on when the one that it was opened from is erased.
function heirOf(id) {
  const person = state.shownRoute.find((seen) => seen.id === id)?.person;
  const heir = state.shownRoute.find((seen) => seen.person === person && !isErased(seen.id));
  return heir?.id ?? (isErased(state.address.seen) ? "" : state.address.seen);
}

function forget(missing) {
  const fresh = missing.filter(({ id }) => !isErased(id));
  const count = fresh.filter(({ kind }) => kind === "gone").length;
  const sentences = [
    count > 0 && `${counted(count, "sighting")} on this page ${count === 1 ? "has" : "have"} been erased, or expired.`,
    fresh.find(({ kind }) => kind !== "gone")?.sentence,
  ];
  if (fresh.length) update({ erased: [...state.erased, ...fresh.map(({ id }) => id)], erasureNotice: sentences.filter(Boolean).join(" ") });
  const { address } = state;
  const kept = Object.fromEntries(HOLD_IDS.map((name) => [name, address[name].filter((id) => !isErased(id))]));
  const follow = [...new Set([...kept.follow, ...address.follow.filter(isErased).map(heirOf)])];
  go({ ...kept, follow, seen: isErased(address.seen) ? "" : address.seen }, { replace: true });
}

// Notices when a sighting is erased that the address names, or that is among `shown`.
export function useErasures(shown) {
  const { address } = state;
  const ids = [...new Set([...HOLD_IDS.flatMap((name) => address[name]), address.seen, ...shown])].filter(Boolean);
  const { revision } = status();
  async function check(signal) {
    for (let start = 0; start < ids.length; start += MOST_CHECKED) {
      const missing = await request("missing", { json: { ids: ids.slice(start, start + MOST_CHECKED) }, signal });
      if (missing.length) forget(missing);
    }
  }
  useLoad("erasures", revision && ids.length ? ids.join() : null, check, { version: revision });
}
