// One sighting: its moment with the box following the person, why it matched, and its captions.
import { isMarked, toggleMark } from "./case.js";
import { $, cropOf, get, make, post, request, tell, when } from "./common.js";

const dialog = $("#viewer");
const video = dialog.querySelector("video");
const HOLD_SECONDS = 0.2;
let shown = null; // { hit, text, findElsewhere, clipStart }

function boxAt(path, time) {
  if (time < path[0][0] - HOLD_SECONDS || time > path.at(-1)[0] + HOLD_SECONDS) return null;
  const next = path.findIndex((row) => row[0] > time);
  if (next <= 0) return path.at(next).slice(1);
  const [before, after] = [path[next - 1], path[next]];
  const share = (time - before[0]) / (after[0] - before[0]);
  return before.slice(1).map((side, place) => side + share * (after[place + 1] - side));
}

function follow(mine) {
  if (shown !== mine) return;
  const box = video.hidden ? mine.hit.view.slice(1) : boxAt(mine.hit.path, mine.clipStart + video.currentTime);
  $("#box").hidden = !box;
  if (box) $("#box").style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((side) => `${100 * side}%`).join(" ");
  requestAnimationFrame(() => follow(mine));
}

function slotFigure(crop, slot) {
  const [rows, columns] = [slot.map.length, slot.map[0].length];
  const shade = make("canvas", { width: columns, height: rows });
  const dark = new ImageData(columns, rows);
  slot.map.flat().forEach((weight, place) => (dark.data[4 * place + 3] = 217 * (1 - weight)));
  shade.getContext("2d").putImageData(dark, 0, 0);
  const canvas = make("canvas", { width: 96, height: 224, role: "img", ariaLabel: `Where slot ${slot.name} looked` });
  for (const layer of [crop, shade]) canvas.getContext("2d").drawImage(layer, 0, 0, 96, 224);
  const words = slot.words.map((entry) => entry.word).join(", ");
  return make("figure", {}, canvas, make("figcaption", {}, `${slot.name} `, make("b", {}, slot.score.toFixed(2)), make("br"), words));
}

async function showWhy(mine, slots) {
  const crop = make("img", { src: cropOf(mine.hit) });
  await crop.decode();
  if (shown !== mine) return;
  const levels = Object.entries(mine.hit.levels).map(([name, score]) => `${name} ${score.toFixed(2)}`).join(", ");
  const figures = slots.map((slot) => slotFigure(crop, slot));
  $("#why").replaceChildren(make("p", {}, make("b", {}, "Why it matched: "), levels), make("div", { className: "slots" }, ...figures));
  $("#why").hidden = false;
}

function showCaptions(captions) {
  const confirmed = captions.includes(shown.text.split(/\s+/).join(" "));
  Object.assign($("#confirm"), { disabled: confirmed, textContent: confirmed ? "Confirmed" : "Confirm match" });
  $("#captions").replaceChildren(...captions.map((text) => {
    const remove = () => changeCaptions((path) => request(`${path}?${new URLSearchParams({ text })}`, { method: "DELETE" }));
    return make("li", {}, text, make("button", { onclick: remove }, "Remove"));
  }));
}

async function changeCaptions(send) {
  const mine = shown;
  try {
    const captions = await (await send(`sightings/${mine.hit.id}/captions`)).json();
    if (shown === mine) showCaptions(captions);
    return true;
  } catch (error) {
    tell($("#note"), error.message, "bad");
    return false;
  }
}

const showMark = () => ($("#mark").textContent = isMarked(shown.hit) ? "Unmark" : "Mark for case");

// `text` is the description that found it, or "" after a search by likeness.
export async function openViewer(hit, text, findElsewhere) {
  const mine = (shown = { hit, text, findElsewhere, clipStart: 0 });
  $("#title").textContent = `${hit.camera} · ${when(hit)}`;
  $("#source").textContent = `${hit.source} · ${hit.id}`;
  Object.assign($("#frame"), { src: `api/sightings/${hit.id}/frame.jpg`, hidden: false });
  video.hidden = $("#why").hidden = true;
  $("#confirm").hidden = !text;
  $("#describe").reset();
  tell($("#note"), hit.kind === "video" ? "Cutting the clip…" : "", "quiet");
  showCaptions([]);
  showMark();
  dialog.showModal();
  follow(mine);
  try {
    const details = await get(`sightings/${hit.id}?${new URLSearchParams({ q: text })}`);
    if (shown !== mine) return;
    showCaptions(details.captions);
    if (details.slots?.length) await showWhy(mine, details.slots);
    if (!details.clip) return;
    const clip = await (await request(`sightings/${hit.id}/clip.mp4`)).blob();
    if (shown !== mine) return;
    mine.clipStart = details.clip[0];
    video.src = URL.createObjectURL(clip);
    await video.play();
    if (shown !== mine) return;
    [video.hidden, $("#frame").hidden] = [false, true];
    tell($("#note"), "");
  } catch (error) {
    if (shown === mine) tell($("#note"), `Only the stored frame can be shown: ${error.message}`, "warn");
  }
}

dialog.onclose = () => {
  if (dialog.open) return; // The event is late, and another sighting is already open.
  shown = null;
  URL.revokeObjectURL(video.src);
  video.removeAttribute("src");
  video.load();
};
$("#close").onclick = () => dialog.close();
$("#confirm").onclick = () => changeCaptions((path) => post(path, { text: shown.text }));
$("#mark").onclick = () => {
  toggleMark(shown.hit);
  showMark();
};
$("#elsewhere").onclick = () => {
  shown.findElsewhere(shown.hit);
  dialog.close();
};
$("#describe").onsubmit = async (event) => {
  event.preventDefault();
  if (await changeCaptions((path) => post(path, { text: event.target.elements.text.value }))) event.target.reset();
};
