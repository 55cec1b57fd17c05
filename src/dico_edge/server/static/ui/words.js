// Times and amounts as the page writes them. A time is as its camera's clock read, never in the browser's zone.

const DAY = 86400e3;

export const counted = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
export const minutesAndSeconds = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
export const percent = (share) => `${100 * share}%`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${+(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86400)} days`;
}

// How far an ISO 8601 time's clock is ahead of UTC, in milliseconds.
export const offsetOf = (time) => 60e3 * Math.round((Date.parse(`${time.slice(0, 19)}Z`) - Date.parse(time)) / 60e3);

// A moment in milliseconds, as an ISO 8601 time on the same clock as `like`.
export const onClockOf = (like, moment) =>
  new Date(moment + offsetOf(like)).toISOString().slice(0, 19) + (like.match(/[+-]\d\d:\d\d$/)?.[0] ?? "Z");

export const clockTime = (time) => time.slice(11, 19);

export function dayOf(time) {
  const [day, today] = [time, onClockOf(time, Date.now())].map((each) => Date.parse(each.slice(0, 10)));
  if (day === today || day === today - DAY) return day === today ? "Today" : "Yesterday";
  const year = new Date(day).getUTCFullYear() === new Date(today).getUTCFullYear() ? undefined : "numeric";
  return new Date(day).toLocaleDateString("en-GB", { day: "numeric", month: "short", year, timeZone: "UTC" });
}

export const dayAndTime = (time) => `${dayOf(time)} ${clockTime(time)}`;
export const periodOfTime = (since, until) => `${dayAndTime(since)} to ${dayOf(since) === dayOf(until) ? clockTime(until) : dayAndTime(until)}`;

// These take a sighting or a stop of a route.
export const timeOf = (seen) => (seen.time ? clockTime(seen.time) : seen.kind === "still" ? "Undated" : `${minutesAndSeconds(seen.start)} in file`);
export const whenOf = (seen) => (seen.time ? dayAndTime(seen.time) : timeOf(seen));
export const placeAndTime = (seen) => `${seen.camera} at ${timeOf(seen)}`;

// A second of a dated sighting's source, in milliseconds. Its `time` is that of `start`, cut to a whole second.
export const momentOf = (seen, second = seen.start) => Date.parse(seen.time) + 1000 * (second - Math.floor(seen.start));

// What the camera's clock read at a second of the sighting's source.
export const clockAt = (seen, second) => (seen.time ? clockTime(onClockOf(seen.time, momentOf(seen, second))) : minutesAndSeconds(second));

// A phrase of a description.
export function asAsked({ text, part, wanted }) {
  if (part === "clothes") return `${wanted ? "in" : "not in"} ${text}`;
  return wanted ? text : `no ${text}`;
}

// For what the server does, such as ending an alert, the operator's own clock is the one that counts.
export function untilOf(time) {
  const when = new Date(time);
  const weekday = when.toDateString() === new Date().toDateString() ? undefined : "long";
  return `until ${when.toLocaleString("en-GB", { weekday, hour: "2-digit", minute: "2-digit" })}`;
}
