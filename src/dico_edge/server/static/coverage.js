// What a search did not look at, in words and as a strip for each camera.
import { html } from "./view.js";
import { clock, counted, moment, percent, span } from "./words.js";

const DAY = 86400e3;
const MOST_DAYS_SHADED = 92;

function gapInWords(gap) {
  const stretch = gap.since ? `${moment(gap.since)} to ${moment(gap.until)}` : `${clock(gap.start)} to ${clock(gap.end)} of ${gap.source}`;
  return `${gap.camera}, ${stretch} (${span(gap.seconds)}): ${gap.cause}`;
}

// The stretches outside the hours that were asked for, by the clock of the time `first`.
function outsideHours(between, first, last) {
  const midnight = Date.parse(`${first.slice(0, 11)}00:00:00${first.slice(19)}`);
  const days = Math.ceil((Date.parse(last) - midnight) / DAY) + 1;
  if (!between || days > MOST_DAYS_SHADED) return [];
  const [opens, closes] = between.split("-").map((time) => time.split(":").reduce((sum, part, place) => sum + part * 1000 * 60 ** (2 - place), 0));
  return Array.from({ length: days + 1 }, (_, day) => midnight + (day - 1) * DAY).map((day) => [day + closes, day + opens + (closes > opens ? DAY : 0)]);
}

function Strips({ coverage, period, cameras }) {
  const spans = new Map(cameras.filter((each) => each.first).map((each) => [each.camera, each]));
  const times = coverage.cameras.flatMap(({ camera }) => (spans.has(camera) ? [spans.get(camera).first, spans.get(camera).last] : []));
  times.sort((one, other) => Date.parse(one) - Date.parse(other));
  const [first, last] = [period.since ?? times[0], period.until ?? times.at(-1)];
  const [begins, ends] = [Date.parse(first), Date.parse(last)];
  function bar(kind, from, to, title) {
    const [left, right] = [from, to].map((time) => Math.min(1, Math.max(0, (time - begins) / (ends - begins))));
    return to >= begins && from <= ends && html`<i class=${kind} title=${title} style=${{ left: percent(left), width: percent(right - left) }} />`;
  }
  const strip = ({ camera, seconds }) => {
    const own = spans.get(camera);
    if (!own || !(ends > begins)) return html`<span class="quiet">${own ? "" : "no recording time"}</span>`;
    const gaps = coverage.gaps.filter((gap) => gap.camera === camera && gap.since);
    return html`<div class="strip" role="img" aria-label="${camera}: ${counted(gaps.length, "gap")}">
      ${seconds > 0 && bar("covered", Date.parse(own.first), Date.parse(own.last))}
      ${gaps.map((gap) => bar("gap", Date.parse(gap.since), Date.parse(gap.until), gapInWords(gap)))}
      ${outsideHours(period.between, first, last).map(([from, to]) => to > from && bar("outside", from, to, "Outside the hours asked for"))}
    </div>`;
  };
  return html`<div class="strips">
    ${coverage.cameras.map((each) => html`<b>${each.camera}</b>${strip(each)}
      <span>${each.stills && !each.seconds ? counted(each.stills, "still") : span(each.seconds)}</span>`)}
    ${ends > begins && html`<p class="axis"><span>${moment(first)}</span><span><i class="covered" /> searched <i class="gap" /> not</span><span>${moment(last)}</span></p>`}
  </div>`;
}

function Listed({ heading, count, lines }) {
  const rest = count - lines.length;
  return count > 0 && html`<h3>${heading}</h3>
    <ul>${lines.map((line) => html`<li>${line}</li>`)}${rest > 0 && html`<li>And ${rest.toLocaleString("en")} more.</li>`}</ul>`;
}

export function Coverage({ coverage, period, cameras, children }) {
  const { gaps_count, skipped_count, warnings_count, undated_left_out } = coverage;
  const leftOut = cameras.filter(({ camera }) => !coverage.cameras.some((each) => each.camera === camera)).map((each) => each.camera);
  const missed = [
    gaps_count && counted(gaps_count, "gap"),
    skipped_count && counted(skipped_count, "unread file"),
    undated_left_out && counted(undated_left_out, "undated sighting"),
    leftOut.length && counted(leftOut.length, "other camera"),
  ].filter(Boolean);
  const heading = [missed.length && `Not searched: ${missed.join(", ")}.`, warnings_count && `${counted(warnings_count, "warning")}.`].filter(Boolean);
  return html`<section class="verdict" aria-label="Verdict">
    <div>
      ${children}
      <p>Searched ${span(coverage.seconds)} of video on ${counted(coverage.cameras.length, "camera")}.
        ${coverage.erased > 0 && ` ${counted(coverage.erased, "sighting")} erased from the gallery.`}</p>
      ${heading.length > 0 && html`<details id="missed">
        <summary>${heading.join(" ")}</summary>
        <div>
          <${Listed} heading="Gaps, the longest first" count=${gaps_count} lines=${coverage.gaps.map(gapInWords)} />
          <${Listed} heading="Unread files" count=${skipped_count} lines=${coverage.skipped.map((each) => `${each.source}: ${each.cause}`)} />
          <${Listed} heading="Cameras that the filter left out" count=${leftOut.length} lines=${leftOut} />
          <${Listed} heading="Warnings" count=${warnings_count} lines=${coverage.warnings.map((each) => `${each.source}: ${each.warning}`)} />
          ${undated_left_out > 0 && html`<p>A search by time leaves out footage with no recording time.</p>`}
        </div>
      </details>`}
      ${gaps_count > coverage.gaps.length && html`<p class="quiet">The strips show only the ${coverage.gaps.length} longest gaps.</p>`}
    </div>
    <${Strips} coverage=${coverage} period=${period} cameras=${cameras} />
  </section>`;
}
