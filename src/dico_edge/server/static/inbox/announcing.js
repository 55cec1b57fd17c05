// Getting the operator's attention: a sound, and the browser's own notification.
import { go } from "../state/address.js";
import { state } from "../state/store.js";
import { pictureOf } from "../ui/controls.js";
import { placeAndTime } from "../ui/words.js";

const CHIME_HERTZ = [880, 1175, 1480];
const NOTE_SECONDS = 0.16;
let audio = null;

// A browser lets a page make a sound only once somebody has used it.
function allowSound() {
  if (!navigator.userActivation?.hasBeenActive && navigator.userActivation) return;
  audio ??= new AudioContext();
  audio.resume();
}

export const isSoundBlocked = () => navigator.userActivation?.hasBeenActive === false;

export function chime() {
  allowSound();
  if (!audio) return;
  CHIME_HERTZ.forEach((frequency, place) => {
    const begins = audio.currentTime + place * NOTE_SECONDS;
    const [note, volume] = [new OscillatorNode(audio, { frequency }), new GainNode(audio, { gain: 0 })];
    volume.gain.setValueAtTime(0.3, begins).exponentialRampToValueAtTime(0.001, begins + 3 * NOTE_SECONDS);
    note.connect(volume).connect(audio.destination);
    note.start(begins);
    note.stop(begins + 3 * NOTE_SECONDS);
  });
}

// "granted", "denied" or "default". A browser offers notifications only over HTTPS, or from this machine.
export const notificationState = () => (isSecureContext && "Notification" in window ? Notification.permission : "denied");

export async function askForNotifications() {
  if (notificationState() === "default") await Notification.requestPermission();
}

function notify({ id, title, sighting }) {
  try {
    // With the same tag, several tabs show one notification.
    const notification = new Notification(`Possible match: ${placeAndTime(sighting)}`, { body: title, icon: pictureOf(sighting.id), tag: id });
    notification.onclick = () => (focus(), go({ view: "inbox" }), notification.close());
  } catch {
    // Phones allow them only from a service worker. The sound and the pop-up remain.
  }
}

export function announce(matches) {
  if (!state.muted) chime();
  if (notificationState() === "granted") matches.forEach(notify);
}
