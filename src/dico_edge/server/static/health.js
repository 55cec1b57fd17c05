// Whether the cameras are being watched, and how each is doing.
import { html, shared } from "./view.js";
import { counted, span } from "./words.js";

const MOST_PROBLEMS = 2; // The table of cameras has the rest.
export const health = shared({});

export function Problems() {
  const { status, problems = [] } = health.use();
  const more = problems.length - MOST_PROBLEMS;
  return problems.length > 0 && html`<p class=${status === "bad" ? "bad" : "warn"} id="problems">
    ${problems.slice(0, MOST_PROBLEMS).join(" ")}${more > 0 && ` And ${counted(more, "more problem")}.`}
  </p>`;
}

function Camera({ camera, kind, state, fault, last_frame_age: age, dropped_frames: dropped, backlog }) {
  return html`<tr>
    <th scope="row">${camera}</th>
    <td class=${state}>${state}${fault && `: ${fault}`}</td>
    <td>${age === null ? "none yet" : `${span(age)} ago`}</td>
    <td>${dropped.toLocaleString("en")}</td>
    <td>${counted(backlog, kind === "folder" ? "file" : "frame")}</td>
  </tr>`;
}

export function CameraStates() {
  const { watch, cameras = [] } = health.use();
  const live = cameras.filter(({ state }) => state === "live" || state === "behind").length;
  const all = counted(cameras.length, "camera");
  const summary = watch === "stopped" ? `Watching of ${all} was stopped.` : `Watching ${live < cameras.length ? `${live} of ` : ""}${all}.`;
  return cameras.length > 0 && html`<details id="health">
    <summary>${summary}</summary>
    <div tabindex="0">
      <table>
        <thead><tr>${["Camera", "State", "Last frame", "Dropped", "Backlog"].map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
        <tbody>${cameras.map((camera) => html`<${Camera} ...${camera} />`)}</tbody>
      </table>
    </div>
  </details>`;
}
