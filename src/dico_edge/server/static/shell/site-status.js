// How the site is: whether the server answers, whether each camera is being watched, and how indexing goes.
import { loaded } from "../state/loading.js";
import { site, status } from "../state/site.js";
import { state, update } from "../state/store.js";
import { Button, Message } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { fileName, plain } from "../ui/messages.js";
import { html, useState } from "../ui/preact.js";
import { counted, dayAndTime, duration } from "../ui/words.js";

const MOST_PROBLEMS = 2; // The table of cameras has the rest.
const STATES = { connecting: "Connecting", live: "Live", slowed: "Slowed", behind: "Falling behind", offline: "Offline", unwatched: "Not watched" };

const health = () => loaded("health") ?? {};
const isAway = () => Boolean(state.loads.status?.error);

const LiveCamera = ({ camera, kind, state: condition, fault, last_frame_age: age, dropped_frames: dropped, backlog }) => html`<tr>
  <th scope="row">${kind === "folder" ? fileName(camera) : camera}</th>
  <td><i class="dot ${condition}" /> ${STATES[condition] ?? condition}${fault && `: ${plain(fault)}`}</td>
  <td>${age === null ? "None yet" : `${duration(age)} ago`}</td>
  <td>${dropped.toLocaleString("en")}</td>
  <td>${counted(backlog, kind === "folder" ? "file" : "frame")}</td>
</tr>`;

const RecordedCamera = ({ camera, first, last }) =>
  html`<tr><th scope="row">${camera}</th>${[first, last].map((time) => html`<td>${time ? dayAndTime(time) : "Undated"}</td>`)}</tr>`;

const Table = ({ caption, columns, rows, Row }) => rows.length > 0 && html`<div class="table" tabindex="0" role="group" aria-label=${caption}><table>
  <caption>${caption}</caption>
  <thead><tr>${columns.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
  <tbody>${rows.map((row) => html`<${Row} ...${row} />`)}</tbody>
</table></div>`;

export function CameraStatus() {
  const [isOpen, setOpen] = useState(false);
  const { watch, cameras = [], problems = [] } = health();
  const live = cameras.filter((camera) => ["live", "slowed", "behind"].includes(camera.state)).length;
  let [summary, dot] = ["Recordings only", "unwatched"];
  if (isAway()) [summary, dot] = ["No connection", "offline"];
  else if (watch === "stopped") summary = "Watching has stopped";
  else if (cameras.length) {
    summary = `Watching ${live < cameras.length ? `${live} of ` : ""}${counted(cameras.length, "camera")}`;
    dot = live === cameras.length ? "live" : live ? "behind" : "offline";
  }
  return html`
    ${(watch || isAway()) && html`<${Button} id="cameras" kind="pill" onClick=${() => setOpen(true)}><i class="dot ${dot}" /><span>${summary}</span><//>`}
    ${isOpen && html`<${Dialog} title="Cameras" onClose=${() => setOpen(false)}>
      ${problems.map((problem) => html`<${Message} kind="warn">${plain(problem)}<//>`)}
      ${!cameras.length && html`<p>No camera is being watched live, so only what has already been read can be searched.</p>`}
      <${Table} caption="Live" columns=${["Camera", "State", "Last picture", "Pictures missed", "Waiting"]} rows=${cameras} Row=${LiveCamera} />
      <${Table} caption="Footage that can be searched" columns=${["Camera", "From", "To"]} rows=${site().cameras} Row=${RecordedCamera} />
    <//>`}`;
}

function Problems() {
  const { status: level, problems = [] } = health();
  const more = problems.length - MOST_PROBLEMS;
  return problems.length > 0 && html`<${Message} id="problems" kind=${level === "bad" ? "bad" : "warn"}>
    ${problems.slice(0, MOST_PROBLEMS).map(plain).join(" ")}${more > 0 && ` And ${counted(more, "more problem")}.`}
  <//>`;
}

function Indexing() {
  const { sentence, in_hand: inHand, left, fraction } = status().indexing ?? {};
  const progress = inHand > 0 && html`<progress aria-label="Footage read so far" value=${fraction} />`;
  return sentence && html`<${Message} id="indexing" kind=${left > 0 && !inHand ? "warn" : "info"} action=${progress}>${plain(sentence)}<//>`;
}

export function Banners() {
  const okay = html`<${Button} kind="small" onClick=${() => update({ erasureNotice: "" })}>OK<//>`;
  return html`<div class="banners">
    <div role="status">
      ${isAway() ? html`<${Message} id="offline" kind="bad">${state.loads.status.error.message} This page keeps trying.<//>` : html`<${Problems} />`}
      ${state.erasureNotice && html`<${Message} id="notice" kind="warn" action=${okay}>${state.erasureNotice}<//>`}
    </div>
    ${!isAway() && html`<${Indexing} />`}
  </div>`;
}
