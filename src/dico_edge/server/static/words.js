// Times and amounts as the page writes them. A time is as its camera's clock read, never in the browser's zone.

export const counted = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
export const moment = (time) => time.slice(0, 19).replace("T", " ");
export const hundredths = (share) => (Math.floor(100 * share + 1e-6) / 100).toFixed(2);
export const percent = (share) => `${100 * share}%`;
export const inset = ([left, top, right, bottom]) => ({ inset: [top, 1 - right, 1 - bottom, left].map(percent).join(" ") });

export function span(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 3600 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// Of a sighting or a stop.
export const when = (seen) => (seen.time ? moment(seen.time) : seen.kind === "still" ? "undated" : `${clock(seen.start)} in file`);
export const timeOfDay = (seen) => (seen.time ? seen.time.slice(11, 19) : when(seen));

export function asked({ text, part, wanted }) {
  if (part === "clothes") return `${wanted ? "in" : "not wearing"} ${text}`;
  return wanted ? text : `no ${text}`;
}

// A description that reads back as these phrases and words. Exclusions go last, where they can reach nothing else.
export function description({ phrases, other_words, ignored, from_text }) {
  const wanted = phrases.filter((phrase) => phrase.wanted).map(asked);
  const unwanted = phrases.filter((phrase) => !phrase.wanted).map(asked);
  const filters = [...from_text.cameras, ...from_text.period];
  return [...wanted, ...(other_words.length ? [other_words.join(" ")] : []), ...unwanted, ...ignored, ...filters].join(", ");
}
