// A lane for each camera, with people pinned where they were seen. Given a search's coverage, with each camera's
// `footage`, it also shades what was searched and what was not.
import { Crop } from "./controls.js";
import { plain } from "./messages.js";
import { html } from "./preact.js";
import { clockTime, dayOf, momentOf, offsetOf, onClockOf, percent, periodOfTime } from "./words.js";

const [SECOND, MINUTE, HOUR, DAY] = [1e3, 60e3, 3600e3, 86400e3];
const TICK_STEPS = [1, 2, 5, 10, 30].flatMap((count) => [count * SECOND, count * MINUTE, count * DAY])
  .concat([1, 3, 6, 12].map((count) => count * HOUR), 100 * DAY, 1000 * DAY).sort((one, other) => one - other);
const MOST_TICKS = 8;
const UNLABELLED_SHARE = 0.03; // Of the axis, at its start, where a label would cover the date.
const MOST_DAYS_SHADED = 92;
const MARGIN_SHARE = 0.06;

const byTime = (one, other) => Date.parse(one) - Date.parse(other);
const footageOf = ({ footage }, name) => footage.find(({ camera, first }) => camera === name && first);

// The first and last time of a search: its period, or where that is open, its cameras' footage and gaps.
export function wholePeriod(coverage, period) {
  const { cameras, gaps } = coverage;
  const footage = cameras.map(({ camera }) => footageOf(coverage, camera)).filter(Boolean);
  const times = [...footage.flatMap(({ first, last }) => [first, last]), ...gaps.map((gap) => gap.until)].filter(Boolean).sort(byTime);
  const range = [period.since ?? times[0], period.until ?? times.at(-1)];
  return Date.parse(range[0]) < Date.parse(range[1]) ? range : null;
}

// The first and last time of some stops, with a margin.
export function periodOf(stops) {
  const dated = stops.filter((stop) => stop.time);
  if (!dated.length) return null;
  const first = Math.min(...dated.map((stop) => momentOf(stop)));
  const last = Math.max(...dated.map((stop) => momentOf(stop) + SECOND * (stop.seconds ?? 0)));
  const margin = Math.max(SECOND, MARGIN_SHARE * (last - first));
  return [first - margin, last + margin + SECOND].map((moment) => onClockOf(dated[0].time, moment));
}

// The stretches outside the hours that were asked for, by the clock of the time `first`.
function outsideHours(between, first, last) {
  const midnight = Date.parse(first.slice(0, 10)) - offsetOf(first);
  const days = Math.ceil((Date.parse(last) - midnight) / DAY) + 1;
  if (!between || days > MOST_DAYS_SHADED) return [];
  const sinceMidnight = (time) => time.split(":").reduce((sum, part, place) => sum + part * [HOUR, MINUTE, SECOND][place], 0);
  const [opens, closes] = between.split("-").map(sinceMidnight);
  const midnights = Array.from({ length: days + 1 }, (_, day) => midnight + (day - 1) * DAY);
  return midnights.map((day) => [day + closes, day + opens + (closes > opens ? DAY : 0)]);
}

function ticksOf(first, begins, ends) {
  const step = TICK_STEPS.find((each) => (ends - begins) / each <= MOST_TICKS) ?? ends - begins;
  const earliest = begins + UNLABELLED_SHARE * (ends - begins);
  const ticks = [];
  for (let moment = Math.ceil((earliest + offsetOf(first)) / step) * step - offsetOf(first); moment <= ends; moment += step) {
    const time = onClockOf(first, moment);
    const isMidnight = clockTime(time) === "00:00:00";
    ticks.push({ moment, label: isMidnight ? dayOf(time) : clockTime(time).slice(0, step < MINUTE ? 8 : 5) });
  }
  return ticks;
}

/**
 * `range` is a first and a last time. Each of `pins` is a sighting with { label, kind, onOpen, onPoint }, where a
 * `kind` of "minor" is drawn as a dot, and any other with its picture. `trail` is a route's stops, to join by a line.
 */
export function Timeline({ cameras, range, pins, trail = [], coverage, between }) {
  const [begins, ends] = range.map(Date.parse);
  const shareOf = (moment) => Math.min(1, Math.max(0, (moment - begins) / (ends - begins)));
  const bar = (kind, from, to, title) => to >= begins && from <= ends && to >= from && html`
    <i class="bar ${kind}" title=${title} style=${{ left: percent(shareOf(from)), width: percent(shareOf(to) - shareOf(from)) }} />`;
  const stops = trail.filter((stop) => stop.time && cameras.includes(stop.camera));
  const stayOf = (stop) => [momentOf(stop), momentOf(stop) + SECOND * stop.seconds];
  const points = stops.flatMap((stop) => stayOf(stop).map((moment) => `${shareOf(moment)},${cameras.indexOf(stop.camera) + 0.5}`));

  function shading(camera) {
    const { seconds, stills } = coverage.cameras.find((each) => each.camera === camera);
    const footage = footageOf(coverage, camera);
    const isListed = coverage.footage.some((each) => each.camera === camera); // A slow site's cameras are not.
    if (isListed && !footage && seconds + stills > 0) return html`<span class="undated">Searched, but undated</span>`;
    const gaps = coverage.gaps.filter((gap) => gap.camera === camera && gap.since);
    return [
      footage && seconds > 0 && bar("searched", Date.parse(footage.first), Date.parse(footage.last)),
      gaps.map(({ since, until, cause }) =>
        bar("gap", Date.parse(since), Date.parse(until), `Not searched, ${periodOfTime(since, until)}: ${plain(cause)}`)),
      outsideHours(between, ...range).map(([from, to]) => bar("outside", from, to, "Outside the hours asked for")),
    ];
  }

  const pin = ({ id, time, start, label, kind, onOpen, onPoint }) => html`
    <button key=${id} type="button" class="pin ${kind}" tabindex="-1" aria-label=${label} title=${label}
      style=${{ left: percent(shareOf(momentOf({ time, start }))) }} onClick=${onOpen} onPointerEnter=${onPoint}>
      ${kind !== "minor" && html`<${Crop} id=${id} />`}
    </button>`;

  return html`<div class="timeline ${coverage ? "shaded" : ""}">
    <div class="axis" aria-hidden="true">
      <b>${dayOf(range[0])}</b>
      <div>${ticksOf(range[0], begins, ends).map(({ moment, label }) => html`<span style=${{ left: percent(shareOf(moment)) }}>${label}</span>`)}</div>
    </div>
    <div class="lanes">
      <div class="names" aria-hidden="true">${cameras.map((camera) => html`<b title=${camera}>${camera}</b>`)}</div>
      <div class="tracks">
        ${cameras.map((camera) => html`<div key=${camera} class="lane" role="group" aria-label=${camera}>
          <div class="track">${coverage && shading(camera)}</div>
          ${stops.filter((stop) => stop.camera === camera).map((stop) => bar("stay", ...stayOf(stop)))}
          ${pins.filter((each) => each.camera === camera && each.time).toReversed().map(pin)}
        </div>`)}
        <svg viewBox="0 0 1 ${cameras.length}" preserveAspectRatio="none" aria-hidden="true"><polyline points=${points.join(" ")} /></svg>
      </div>
    </div>
  </div>`;
}
