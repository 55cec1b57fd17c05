// Searching, the grid of hits, and the gallery's status.
import { isMarked, toggleMark } from "./case.js";
import { $, cropOf, get, make, tell, when } from "./common.js";
import { showTimeline } from "./timeline.js";
import { openViewer } from "./viewer.js";

const PAGE = 24;
const STATUS_MILLISECONDS = 3000;
const form = $("#search");
let asked = null; // { q } or { like }, and how many hits.

const open = (hit) => openViewer(hit, asked.q ?? "", (seen) => search({ like: seen.id, top: 4 * PAGE }));

function card(hit) {
  const strength = make("span", { className: hit.strong ? "strength strong" : "strength" }, `${hit.strong ? "Strong" : "Weak"} ${(Math.floor(100 * hit.strength + 1e-6) / 100).toFixed(2)}`);
  const button = make(
    "button",
    { className: "hit", onclick: () => open(hit) },
    make("img", { src: cropOf(hit), alt: "", loading: "lazy" }),
    make("b", {}, hit.camera),
    make("span", { className: "quiet" }, when(hit)),
    make("span", {}, strength),
  );
  const mark = make("input", { type: "checkbox", value: hit.id, checked: isMarked(hit), title: "Mark for case", onchange: () => toggleMark(hit) });
  return make("li", {}, button, mark);
}

function verdict(result) {
  const strong = result.hits.filter((hit) => hit.strong && hit.id !== asked.like).length;
  if (!result.hits.length) return ["No sightings on those cameras at those times. See below for what was searched.", "warn"];
  if (!strong) return [`No strong match${asked.like ? " elsewhere" : ""}. The nearest sightings are shown.`, "warn"];
  return [`${strong} strong ${strong === 1 ? "match" : "matches"} among the best ${result.hits.length}.`, ""];
}

const showCoverage = (coverage) => $("#coverage").replaceChildren(...coverage.summary.map((line) => make("p", {}, line)));

async function search(wanted) {
  const mine = (asked = wanted);
  const filters = [...new FormData(form)].filter(([name, value]) => name !== "q" && value.trim());
  $("#hits").ariaBusy = "true";
  tell($("#message"), "Searching…");
  let hits = [];
  try {
    const result = await get(`search?${new URLSearchParams([...Object.entries(wanted), ...filters])}`);
    if (asked !== mine) return;
    const [text, kind] = verdict(result);
    tell($("#message"), [text, ...result.warnings, ...(wanted.q ? result.understood.summary : [])].join(" "), result.warnings.length ? "warn" : kind);
    showCoverage(result.coverage);
    hits = result.hits;
  } catch (error) {
    if (asked !== mine) return;
    tell($("#message"), error.message, "bad");
  }
  $("#hits").ariaBusy = "false";
  $("#hits").replaceChildren(...hits.map(card));
  $("#more").hidden = hits.length < wanted.top;
  showTimeline(wanted.like ? hits.filter((hit) => hit.strong) : [], open);
}

async function refreshStatus() {
  const line = $("#indexing");
  try {
    const { coverage, indexing, sightings } = await get("status");
    const known = new Set([...form.camera.options].map((option) => option.value));
    for (const { camera } of coverage.cameras) if (!known.has(camera)) form.camera.add(new Option(camera, camera));
    const live = indexing.live ? [`Watching ${indexing.live} live.`] : [];
    const files = indexing.waiting ? [`${indexing.done} of ${indexing.done + indexing.waiting} files indexed.`] : [];
    line.hidden = !indexing.live && !indexing.waiting;
    Object.assign(line.firstChild, { hidden: !indexing.waiting, value: indexing.done, max: indexing.done + indexing.waiting || 1 });
    tell(line.lastChild, [...files, ...live, `${sightings} sightings so far.`].join(" "));
    if (!asked) {
      showCoverage(coverage);
      tell($("#message"), sightings ? `${sightings} sightings. Describe clothes, colours and what the person carries.` : "This gallery has no sightings yet. Add footage with dico-edge index or dico-edge watch.");
    }
  } catch (error) {
    line.hidden = false;
    line.firstChild.hidden = true;
    tell(line.lastChild, error.message, "bad");
  }
  setTimeout(refreshStatus, STATUS_MILLISECONDS);
}

form.onsubmit = (event) => {
  event.preventDefault();
  const q = form.q.value.trim();
  // Enter in a filter narrows whatever is shown, a search by likeness too.
  const filtering = asked?.like && document.activeElement.matches(".filters input");
  search(filtering ? { ...asked } : { q, top: PAGE });
};
form.camera.onchange = () => asked && search({ ...asked });
$("#more").onclick = () => search({ ...asked, top: asked.top + 2 * PAGE });

document.onkeydown = (event) => {
  if ($("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const cards = [...document.querySelectorAll(".hit")];
  const place = cards.indexOf(event.target);
  const columns = getComputedStyle($("#hits")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (event.key === "/" && !event.target.matches("input:not([type=checkbox])")) form.q.select(), form.q.focus();
  else if (event.target === form.q && event.key === "ArrowDown") cards[0]?.focus();
  else if (place >= 0 && step) (place + step < 0 ? form.q : cards[place + step])?.focus();
  else if (place >= 0 && event.key.toLowerCase() === "m") event.target.nextSibling.click();
  else return;
  event.preventDefault();
};

refreshStatus();
