// Searching by a photo. The server keeps none, so the chosen person's crop stays in this tab, named in the address.
import { useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { randomId } from "../state/saving.js";
import { status } from "../state/site.js";
import { state, update } from "../state/store.js";
import { inset } from "../ui/boxes.js";
import { Button, Crop, Failure } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { useWindowEvent } from "../ui/input.js";
import { html } from "../ui/preact.js";
import { counted } from "../ui/words.js";
import { ask } from "./searching.js";

const UPLOAD_SECONDS = 120;
const MOST_KEPT = 4; // A tab's storage is small, and unsaved edits need room in it too.

function remembered(picture) {
  const name = `p${randomId()}`; // With a letter first, the names keep their order in an object.
  update({ photos: Object.fromEntries([...Object.entries(state.photos), [name, picture]].slice(-MOST_KEPT)) });
  return name;
}

async function peopleIn(file, signal) {
  const limit = status().most_photo_bytes;
  try {
    if (file.size > limit) throw new Error(`It is ${(file.size / 1e6).toFixed(1)} MB, and the limit is ${limit / 1e6} MB.`);
    if (!file.size) throw new Error("It is empty.");
    return await request("photo", { body: file, signal, seconds: UPLOAD_SECONDS });
  } catch (error) {
    throw new Error(`“${file.name}” cannot be used. ${error.message}`);
  }
}

const onClose = () => update({ photoFile: null });

function searchBy(picture) {
  onClose();
  // A second photo takes the place of the first, and those who were judged against that go with it.
  ask({ photo: remembered(picture), sort: "", ...(state.address.photo ? { like: [], unlike: [] } : {}) });
}

function PhotoDialog({ file }) {
  const { value, error, isLoading } = useLoad("photo", file, (signal) => peopleIn(file, signal));
  const choose = (picture) => () => searchBy(picture);
  return html`<${Dialog} title="Who in this photo?" onClose=${onClose}>
    <${Failure} error=${error} />
    ${isLoading && html`<p role="status"><progress /> Looking for people…</p>`}
    ${value && html`
      <p>${value.people.length ? `Found ${counted(value.people.length, "person", "people")}. Choose one.` : "Nobody was found in it."}</p>
      <div class="canvas">
        <img src=${value.picture} alt="The photo" />
        ${value.people.map(({ box, crop }, place) => html`<i class="pick" style=${inset(box)} onClick=${choose(crop)}><b>${place + 1}</b></i>`)}
      </div>
      <div class="thumbs">${value.people.map(({ crop }, place) => html`
        <button class="thumb" aria-label="Person ${place + 1}" onClick=${choose(crop)}><${Crop} src=${crop} /><span>${place + 1}</span></button>`)}
      </div>`}
    <div class="row wrap">
      <p class="quiet grow">The server does not keep the photo.</p>
      ${value && html`<${Button} onClick=${choose(value.picture)}>Use the whole photo<//>`}
    </div>
  <//>`;
}

// A photo can be pasted or dropped on any screen.
export function PhotoIntake() {
  function take(event) {
    const [file] = (event.clipboardData ?? event.dataTransfer).files;
    if (!file || (event.type === "paste" && event.target.matches("textarea"))) return; // Copied text may bring a picture.
    event.preventDefault();
    update({ photoFile: file });
  }
  useWindowEvent("paste", take);
  useWindowEvent("drop", take);
  useWindowEvent("dragover", (event) => event.preventDefault());
  return state.photoFile && html`<${PhotoDialog} file=${state.photoFile} />`;
}
