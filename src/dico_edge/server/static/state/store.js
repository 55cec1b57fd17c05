// The page's one store. Views read `state`, and the whole page is drawn again after each `update`.
import { useLayoutEffect, useState } from "../ui/preact.js";

// These outlive a reload, in the tab's session storage. Closing the tab or signing out forgets them.
const KEPT_IN_TAB = ["edits", "openCase", "routes", "photos", "watched", "announced", "previewed", "muted", "captionDrafts", "signedInAs"];

const initial = () => ({
  address: {}, // Where the operator is: see address.js.
  openCase: null, // The address's last `case`, which an older entry of the browser's history does not know.
  typed: {}, // What is in the search's fields, and has not been searched for yet.
  loads: {}, // What has been read from the server, by name: see loading.js.
  edits: [], // Changes on their way to the server: see saving.js.
  hasSaved: false,
  locked: false, // The server wants somebody to sign in.
  signedInAs: null, // Whose work this tab holds.
  interrupted: false, // A request could not reach the server.
  recoveries: 0, // How often the server has come back.
  erased: [], // The ids of sightings that were on this page and have gone.
  erasureNotice: "",
  shownRoute: [], // The last route that was open, as { id, person }.
  routes: [], // Routes that were corrected while no case was open.
  captionDrafts: {}, // By sighting: a caption that is being typed.
  photoFile: null, // A photo in which somebody is being chosen.
  photos: {}, // The crops that searches go by, under the names that the address gives them.
  watched: {}, // The id of the alert that was made from each search.
  announced: [], // The ids of the matches that have had their sound.
  popUps: [], // The ids of the matches that wait to be shown over the page.
  inboxLength: 50,
  muted: false,
  previewed: [], // The addresses of the redacted previews that have been watched.
  awaitingCase: null, // Sightings to keep, once a case has been chosen for them.
  toast: null,
  undoable: [],
  openDialogs: 0,
});

const stored = KEPT_IN_TAB.filter((name) => name in sessionStorage).map((name) => [name, JSON.parse(sessionStorage[name])]);

export let state = { ...initial(), ...Object.fromEntries(stored) };
let redraw = () => {};

export function update(changes) {
  state = { ...state, ...changes };
  for (const name of KEPT_IN_TAB) if (name in changes) sessionStorage[name] = JSON.stringify(state[name]);
  redraw({});
}

export const forgetEverything = () => update({ ...initial(), address: state.address });

// For the page's root alone.
export function useStore() {
  const [, setDrawn] = useState();
  redraw = setDrawn;
  useLayoutEffect(() => () => (redraw = () => {}), []);
}
