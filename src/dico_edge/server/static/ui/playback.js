// What the route's player and the export's preview share: a stage with boxes over it, a video and its controls.
import { IconButton } from "./controls.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "./preact.js";
import { clockAt, percent } from "./words.js";

// Its children are drawn over the picture, and only once that has come. So no box is ever shown on the wrong frame.
const Stage = ({ ratio, picture, children }) =>
  html`<div class="stage" style=${{ "--ratio": ratio ?? 1, visibility: ratio ? "visible" : "hidden" }}>${picture}${ratio && children}</div>`;

export function Still({ src, onShown, children }) {
  const [ratio, setRatio] = useState();
  const shown = ({ target }) => (setRatio(target.naturalWidth / target.naturalHeight), onShown?.());
  return html`<${Stage} ratio=${ratio} picture=${html`<img src=${src} alt="The whole frame" onLoad=${shown} />`}>${children}<//>`;
}

// All times are seconds of the source, and the clip begins at `start`. It jumps to `seek.time` whenever `seek` is a new
// object, and calls `onTime` for each frame that it shows.
export function Video({ blob, start, seek, isPlaying, onTime, onEnded, children }) {
  const [video, latestOnTime] = [useRef(), useRef()];
  const [ratio, setRatio] = useState();
  latestOnTime.current = onTime;
  useLayoutEffect(() => {
    const source = (video.current.src = URL.createObjectURL(blob));
    return () => setTimeout(() => URL.revokeObjectURL(source), 10_000); // The browser may still be reading it.
  }, []);
  useLayoutEffect(() => void (video.current.currentTime = Math.max(0, seek.time - start)), [seek]);
  useEffect(() => {
    const node = video.current;
    if (!isPlaying) return node.pause();
    node.play().catch(() => {}); // It rejects when it is paused before it has begun.
    let frame = requestAnimationFrame(function follow() {
      report({ target: node });
      frame = requestAnimationFrame(follow);
    });
    return () => cancelAnimationFrame(frame);
  }, [isPlaying, seek]);
  const report = ({ target }) => target.readyState >= target.HAVE_CURRENT_DATA && !target.seeking && latestOnTime.current(start + target.currentTime);
  const picture = html`<video ref=${video} muted playsinline disablepictureinpicture onEnded=${onEnded} onTimeUpdate=${report}
    onLoadedData=${({ target }) => setRatio(target.videoWidth / target.videoHeight)} />`;
  return html`<${Stage} ratio=${ratio} picture=${picture}>${children}<//>`;
}

export const PlayButton = ({ isPlaying, ...attributes }) =>
  html`<${IconButton} icon=${isPlaying ? "pause" : "play"} label=${isPlaying ? "Pause" : "Play"} ...${attributes} />`;

// The slider and the camera's clock. Each of `spans` is { start, end, kind }, and is drawn along the slider.
export function Scrubber({ seen, range: [first, last], time, spans = [], onSeek }) {
  const shareOf = (second) => Math.min(1, Math.max(0, (second - first) / (last - first)));
  const step = ({ key }) => ({ ArrowLeft: -1, ArrowRight: 1 })[key];
  function onKey(event) {
    if (!step(event) || event.shiftKey) return;
    event.preventDefault();
    onSeek(Math.min(last, Math.max(first, time + step(event))));
  }
  return html`
    <time class="clock">${clockAt(seen, time)}</time>
    <div class="scrubber">
      ${spans.map(({ start, end, kind }) => html`
        <i class=${kind} style=${{ left: percent(shareOf(start)), width: percent(shareOf(end) - shareOf(start)) }} />`)}
      <input type="range" aria-label="Position" aria-valuetext=${clockAt(seen, time)} min="0" max=${(last - first).toFixed(1)} step="0.1"
        value=${time - first} onInput=${({ target }) => onSeek(first + Number(target.value))} onKeyDown=${onKey} />
    </div>`;
}

export function FullScreenButton() {
  const toggle = ({ target }) => (document.fullscreenElement ? document.exitFullscreen() : target.closest(".player").requestFullscreen());
  return document.fullscreenEnabled && html`<${IconButton} icon="area" label="Full screen" onClick=${toggle} />`;
}
