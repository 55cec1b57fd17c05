// One redacted clip, just as it will leave: its moments in doubt, and further areas to blur in it.
import { useLoad } from "../state/loading.js";
import { fileAddress, path, request } from "../state/requests.js";
import { save } from "../state/saving.js";
import { state, update } from "../state/store.js";
import { tellFailure, tellUndoable } from "../state/toasts.js";
import { BoxDrawing, BoxFields, checkBox, inset, NumberField } from "../ui/boxes.js";
import { Button, Failure, Message } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { submitted } from "../ui/input.js";
import { plain } from "../ui/messages.js";
import { FullScreenButton, PlayButton, Scrubber, Still, Video } from "../ui/playback.js";
import { html, useLayoutEffect, useState } from "../ui/preact.js";
import { clockAt } from "../ui/words.js";
import { casePath } from "./open-case.js";

const CLIP_SECONDS = 120;
const FIRST_BOX = [0.4, 0.3, 0.6, 0.6];
const FIRST_SPAN_SECONDS = 1; // Either side of the moment on screen.

// A preview's addresses change with its content, so one that has changed counts as unwatched again.
export const isWatched = (preview) => state.previewed.includes(preview.frame);
const markWatched = (preview) => isWatched(preview) || update({ previewed: [...state.previewed, preview.frame] });

function changeBlur(blurs, how) {
  save({ label: "An area to blur", path: blurs, reloads: ["previews", "export"], ...how });
}

function BlurForm({ draft, setDraft, preview, time, onAdd }) {
  const { clip_start: first, clip_end: last } = preview;
  const edge = (name, label) => html`
    <${NumberField} label=${label} min="0" max=${Math.ceil(last - first)} value=${draft[name] - first}
      onChange=${(seconds) => setDraft({ ...draft, [name]: first + seconds })} />
    <${Button} aria-label="${label}: the moment on screen" onClick=${() => setDraft({ ...draft, [name]: time })}>Now<//>`;
  return html`<form class="panel stack" aria-label="Blur an area" onSubmit=${submitted(onAdd)}>
    <p><b>Drag over the picture</b> to cover what must not be seen. The area stays where it is, so leave room for them to move.</p>
    ${preview.clip && html`<div class="row wrap ends">
      ${edge("start", "From second")}${edge("end", "To second")}
      <${Button} onClick=${() => setDraft({ ...draft, start: first, end: last })}>Whole clip<//>
    </div>`}
    <div class="row wrap ends">
      <${BoxFields} box=${draft.box} onChange=${(box) => setDraft({ ...draft, box })} />
      <div class="row right grow"><${Button} onClick=${() => setDraft(null)}>Cancel<//><button class="primary">Blur it</button></div>
    </div>
  </form>`;
}

function Preparing({ preview, onPrepare }) {
  if (preview.state === "waiting") return html`<p>This clip is waiting its turn.</p>`;
  if (preview.state === "running") return html`<p>Blurring everybody else…</p><progress aria-label="Blurring" value=${preview.progress} />`;
  return html`<p>${preview.message ? plain(preview.message) : "This clip has not been prepared."}</p><${Button} onClick=${onPrepare}>Prepare it<//>`;
}

export function Preview({ seen, preview, onPrepare }) {
  const { clip, doubts, areas, clip_start: first, clip_end: last } = preview;
  const isReady = preview.state === "ready";
  const source = isReady && clip ? clip.replace(/^\/api\//, "") : null;
  const { value: blob, error, retry } = useLoad("preview-clip", source, (signal) => request(source, { signal, seconds: CLIP_SECONDS, blob: true }));
  const [seek, setSeek] = useState({ time: 0 });
  const [shownTime, setShownTime] = useState(0);
  const [isPlaying, setPlaying] = useState(true);
  const [draft, setDraft] = useState(null);
  const time = Math.max(shownTime, first);
  const blurs = `${casePath()}/${path`sightings/${seen.id}/blurs`}`;
  const spanInWords = ({ start, end }) => (clip ? [...new Set([clockAt(seen, start), clockAt(seen, end)])].join(" to ") : "The still");
  useLayoutEffect(() => void (!blob && setSeek({ time: shownTime })), [blob]); // A new version goes on from the same moment.

  function jump(to) {
    setSeek({ time: to });
    setShownTime(to);
  }
  function beginBlur() {
    const around = doubts.find(({ start, end }) => start <= time && time <= end) ?? { start: time, end: time };
    setPlaying(false);
    setDraft({ box: FIRST_BOX, start: Math.max(first, around.start - FIRST_SPAN_SECONDS), end: Math.min(last, around.end + FIRST_SPAN_SECONDS) });
  }
  function addBlur() {
    try {
      checkBox(draft.box);
      if (clip && draft.start >= draft.end) throw new Error("The blur must end after it begins.");
    } catch (fault) {
      return tellFailure(fault.message);
    }
    changeBlur(blurs, { json: clip ? draft : { box: draft.box } });
    setDraft(null);
  }
  function removeBlur({ id, ...area }) {
    changeBlur(`${blurs}/${encodeURIComponent(id)}`, { method: "DELETE" });
    tellUndoable("Removed a blurred area.", () => changeBlur(blurs, { json: area }));
  }
  function toggle() {
    if (!isPlaying && document.querySelector(".player video")?.ended) jump(first);
    setPlaying(!isPlaying);
  }

  const isNow = ({ start, end }) => start <= time && time <= end;
  const doubt = doubts.find(isNow);
  const overlay = html`
    ${areas.filter((area) => !clip || isNow(area)).map(({ box }) => html`<i class="blurred" style=${inset(box)} />`)}
    ${doubt && html`<span class="tag doubt"><${Icon} name="warning" />Check this moment</span>`}
    ${draft && html`<${BoxDrawing} box=${draft.box} onChange=${(box) => setDraft({ ...draft, box })} />`}`;
  const spans = [...doubts.map((each) => ({ ...each, kind: "doubt" })), ...areas.map((each) => ({ ...each, kind: "blur" }))];
  return html`<div class="stack" id="preview">
    <div class="player">
      <div class="screen">
        ${blob && html`<${Video} key=${source} blob=${blob} start=${first} seek=${seek} isPlaying=${isPlaying} onTime=${setShownTime}
          onEnded=${() => (setPlaying(false), markWatched(preview))}>${overlay}<//>`}
        ${isReady && !clip && html`<${Still} key=${preview.frame} src=${fileAddress(preview.frame)} onShown=${() => markWatched(preview)}>${overlay}<//>`}
        ${!isReady && html`<div class="preparing"><${Preparing} preview=${preview} onPrepare=${onPrepare} /></div>`}
      </div>
      <div class="row controls">
        <${PlayButton} isPlaying=${isPlaying && Boolean(blob)} disabled=${!blob} onClick=${toggle} />
        ${blob ? html`<${Scrubber} seen=${seen} range=${[first, last]} time=${time} spans=${spans} onSeek=${jump} />`
          : html`<p class="grow">${isReady && preview.why_no_clip && `Only a still will be exported: ${plain(preview.why_no_clip)}`}</p>`}
        <${FullScreenButton} />
      </div>
    </div>
    <${Failure} error=${error} retry=${retry} />
    ${draft && html`<${BlurForm} draft=${draft} setDraft=${setDraft} preview=${preview} time=${time} onAdd=${addBlur} />`}
    ${isReady && html`<section class="panel stack">
      <div class="row wrap">
        <h2 class="grow">${doubts.length ? "Moments to check" : "No moment is in doubt"}</h2>
        <${Button} icon="area" disabled=${Boolean(draft)} onClick=${beginBlur}>Blur an area…<//>
      </div>
      ${!doubts.length && html`<${Message} kind="info" icon="shield">Watch it all the same: somebody whom nothing detected may still show.<//>`}
      <ul class="rows">
        ${doubts.map((each) => html`<li class="doubt">
          <${Button} kind="small" icon="warning" onClick=${() => (setPlaying(false), jump((each.start + each.end) / 2))}>${spanInWords(each)}<//>
          <p class="grow">${each.summary}</p>
        </li>`)}
        ${areas.map((area) => html`<li key=${area.id} class="area">
          <${Button} kind="small" icon="area" onClick=${() => jump(Math.max(first, area.start))}>${spanInWords(area)}<//>
          <p class="grow">An area that was blurred by hand.</p>
          <${Button} kind="small" aria-label="Remove the blurred area of ${spanInWords(area)}" onClick=${() => removeBlur(area)}>Remove<//>
        </li>`)}
      </ul>
      <div class="row stills">
        <p class="quiet grow">These two stills go into the export too.</p>
        ${["crop", "frame"].map((kind) => html`<a href=${fileAddress(preview[kind])} target="_blank">
          <img src=${fileAddress(preview[kind])} alt=${kind === "crop" ? "The still of the person" : "The still of the whole frame"} /></a>`)}
      </div>
    </section>`}
  </div>`;
}
