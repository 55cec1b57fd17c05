// What a search looked through, and what it could not. It is one line until it is opened.
import { site } from "../state/site.js";
import { Icon } from "../ui/icons.js";
import { fileName, plain } from "../ui/messages.js";
import { html } from "../ui/preact.js";
import { counted, duration, minutesAndSeconds, periodOfTime } from "../ui/words.js";

function gapInWords({ camera, since, until, start, end, source, seconds, cause }) {
  const stretch = since ? periodOfTime(since, until) : `${[start, end].map(minutesAndSeconds).join(" to ")} of ${fileName(source)}`;
  return `${camera}, ${stretch} (${duration(seconds)}): ${plain(cause)}`;
}

const amountOf = ({ seconds, stills }) =>
  [(seconds > 0 || !stills) && duration(seconds), stills > 0 && counted(stills, "still")].filter(Boolean).join(" and ");

function Listed({ heading, lines, count = lines.length }) {
  const rest = count - lines.length;
  return count > 0 && html`<section>
    <h3>${heading}</h3>
    <ul>${lines.map((line) => html`<li>${line}</li>`)}${rest > 0 && html`<li>And ${rest.toLocaleString("en")} more.</li>`}</ul>
  </section>`;
}

export function Coverage({ coverage, isComplete }) {
  const { cameras, gaps, skipped, warnings, undated_left_out: undated, erased } = coverage;
  const silent = (coverage.sites ?? []).filter(({ cause }) => cause);
  const isLeftOut = (known) => !cameras.some(({ camera }) => camera === known.camera) && !silent.some((each) => each.site === known.site);
  const leftOut = site().cameras.filter(isLeftOut).map(({ camera }) => camera);
  const amounts = { gap: coverage.gaps_count, "unread file": coverage.skipped_count, "undated sighting": undated };
  const missed = [...silent.map((each) => `the site ${each.site}`), ...Object.entries(amounts).filter(([, count]) => count).map(([thing, count]) => counted(count, thing))];
  const stills = cameras.reduce((sum, camera) => sum + camera.stills, 0);
  const line = [
    missed.length > 0 && `Not searched: ${missed.join(", ")}.`, // First, since a phone shows only the line's start.
    `Searched ${amountOf({ seconds: coverage.seconds, stills })} on ${leftOut.length ? `${cameras.length} of ` : ""}${counted(cameras.length + leftOut.length, "camera")}.`,
    coverage.warnings_count > 0 && `${counted(coverage.warnings_count, "warning")}.`,
  ];
  const ofFiles = (files, name) => files.map((file) => `${fileName(file.source)}: ${plain(file[name])}`);
  return html`<details id="coverage" class=${isComplete ? "" : "incomplete"}>
    <summary><${Icon} name=${isComplete ? "check" : "warning"} /><span>${line.filter(Boolean).join(" ")}</span><${Icon} name="chevron" /></summary>
    <div class="panel" tabindex="0">
      <${Listed} heading="Sites that were not searched" lines=${silent.map((each) => `${each.site} ${each.cause}.`)} />
      <${Listed} heading="Gaps, the longest first" count=${coverage.gaps_count} lines=${gaps.map(gapInWords)} />
      <${Listed} heading="Files that were not read" count=${coverage.skipped_count} lines=${ofFiles(skipped, "cause")} />
      <${Listed} heading="Cameras that the filters leave out" lines=${leftOut} />
      <${Listed} heading="Undated footage" lines=${undated ? [`A search by time leaves out ${counted(undated, "sighting")} with no recording time.`] : []} />
      <${Listed} heading="Warnings" count=${coverage.warnings_count} lines=${ofFiles(warnings, "warning")} />
      <${Listed} heading="Erased" lines=${erased ? [`${counted(erased, "sighting")} can no longer be found.`] : []} />
      <${Listed} heading="Searched" lines=${cameras.map((each) => `${each.camera}: ${amountOf(each)}`)} />
    </div>
  </details>`;
}
