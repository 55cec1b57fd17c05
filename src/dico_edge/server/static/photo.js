// Searching by a photo. The server keeps none, so the chosen person's crop stays in this tab, named in the address.
import { request, useAnswer } from "./server.js";
import { status } from "./status.js";
import { Dialog, Failure, html } from "./view.js";
import { counted, inset } from "./words.js";

const UPLOAD_SECONDS = 120;
export const photoNamed = (name) => sessionStorage.getItem(`photo ${name}`);
export const bytesOf = (picture) => Uint8Array.from(atob(picture.split(",")[1]), (letter) => letter.charCodeAt(0));

function remembered(picture) {
  const name = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  try {
    sessionStorage.setItem(`photo ${name}`, picture);
  } catch {
    sessionStorage.clear(); // It is full of earlier ones.
    sessionStorage.setItem(`photo ${name}`, picture);
  }
  return name;
}

async function peopleIn(file, signal) {
  const limit = status.get().most_photo_bytes;
  if (file.size > limit) throw new Error(`The photo is ${(file.size / 1e6).toFixed(1)} MB, and the limit is ${limit / 1e6} MB.`);
  return request("photo", { body: file, signal, seconds: UPLOAD_SECONDS });
}

export function PhotoDialog({ file, onChosen, onClose }) {
  const { value, error, stale } = useAnswer(file, (signal) => peopleIn(file, signal));
  const choose = (picture) => () => onChosen(remembered(picture));
  return html`<${Dialog} title="Who in this photo?" onClose=${onClose}>
    <${Failure} error=${error} />
    ${stale && html`<p role="status">Looking for people…</p>`}
    ${!stale && value && html`
      <p>${value.people.length ? `Found ${counted(value.people.length, "person", "people")}. Choose one.` : "Nobody was found in it."}</p>
      <div class="canvas">
        <img src=${value.picture} alt="The photo" />
        ${value.people.map(({ box, crop }, place) => html`<i class="pick" style=${inset(box)} onClick=${choose(crop)}>${place + 1}</i>`)}
      </div>
      <div class="row wrap">
        ${value.people.map(({ crop }, place) => html`
          <button class="thumb" aria-label="Person ${place + 1}" onClick=${choose(crop)}><img src=${crop} alt="" />${place + 1}</button>`)}
        <button onClick=${choose(value.picture)}>Use the whole photo</button>
      </div>`}
    <p class="quiet">The server does not keep the photo. Its limit is ${status.get().most_photo_bytes / 1e6} MB.</p>
  <//>`;
}
