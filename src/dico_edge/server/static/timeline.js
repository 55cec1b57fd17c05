// One person's likely sightings, with a lane for each camera.
import { $, clock, cropOf, fileOf, make, when } from "./common.js";

function lanes(hits, laneOf, momentOf, open) {
  const [first, last] = [Math.min(...hits.map(momentOf)), Math.max(...hits.map(momentOf))];
  return [...new Set(hits.map(laneOf))].sort().map((name) => {
    const marks = hits.filter((hit) => laneOf(hit) === name).map((hit) => {
      const title = `${hit.camera}, ${when(hit)}, strength ${hit.strength.toFixed(2)}`;
      const mark = make("button", { title, onclick: () => open(hit) }, make("img", { src: cropOf(hit), alt: title }));
      mark.style.left = `${last > first ? (100 * (momentOf(hit) - first)) / (last - first) : 50}%`;
      return mark;
    });
    return make("div", { className: "lane" }, make("b", {}, name), make("div", { className: "track" }, ...marks));
  });
}

const ends = (...labels) => make("div", { className: "ends quiet" }, ...labels.map((label) => make("span", {}, label)));

export function showTimeline(hits, open) {
  const section = $("#timeline");
  section.hidden = !hits.length;
  const moment = (hit) => Date.parse(hit.time);
  const dated = hits.filter((hit) => hit.time).sort((a, b) => moment(a) - moment(b));
  const undated = hits.filter((hit) => !hit.time).sort((a, b) => a.start - b.start);
  section.replaceChildren(make("h2", {}, "Likely sightings of this person"));
  if (dated.length) section.append(...lanes(dated, (hit) => hit.camera, moment, open), ends(when(dated[0]), when(dated.at(-1))));
  if (undated.length) {
    section.append(
      make("p", { className: "quiet" }, "With no recording time, by position in the file:"),
      ...lanes(undated, fileOf, (hit) => hit.start, open),
      ends(clock(undated[0].start), clock(undated.at(-1).start)),
    );
  }
}
