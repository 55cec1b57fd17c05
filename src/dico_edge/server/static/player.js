// Playing a route: each sighting in pieces, then the next, with a box that follows the person.
import { pictureOf, request, useAnswer } from "./server.js";
import { status } from "./status.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "./view.js";
import { inset } from "./words.js";

const MARGIN_SECONDS = 1; // These two are the server's.
const PIECE_SECONDS = 20;
const HOLD_SECONDS = 0.2;
const STILL_SECONDS = 3;
const CUTTING_SECONDS = 120;

function boxAt(path, time) {
  if (time < path[0][0] - HOLD_SECONDS || time > path.at(-1)[0] + HOLD_SECONDS) return null;
  const next = path.findIndex((row) => row[0] > time);
  if (next <= 0) return path.at(next).slice(1);
  const [before, after] = [path[next - 1], path[next]];
  const share = (time - before[0]) / (after[0] - before[0]);
  return before.slice(1).map((side, place) => side + share * (after[place + 1] - side));
}

const startOf = (seen, piece) => Math.max(0, seen.start - MARGIN_SECONDS) + piece * PIECE_SECONDS;
const piecesOf = (seen) => (seen.kind === "video" ? Math.max(1, Math.ceil((seen.end - startOf(seen, 0)) / PIECE_SECONDS)) : 1);
const pathOf = (seen) => `sightings/${encodeURIComponent(seen.id)}`;
const clipOf = (seen, piece) => (seen?.kind === "video" ? `${pathOf(seen)}/clip.mp4?start=${startOf(seen, piece)}` : null);
const cut = (clip, signal) => request(clip, { signal, seconds: CUTTING_SECONDS, read: (response) => response.blob() });

// The seconds that a live sighting's clip covers, if it has kept one. That comes only once its person has gone.
function useKeptSpan(seen) {
  const path = seen.kind === "stream" ? pathOf(seen) : null;
  const { value, stale } = useAnswer(path, async (signal) => (await request(path, { signal })).clip, status.use().revision);
  return path && !stale ? value : null;
}

// Each picture has a stage of its own, whose box waits for it. So no box is ever drawn over another sighting's frame.
function Stage({ box, ratio, children }) {
  return html`<div class="stage" style=${{ "--ratio": ratio ?? 1, visibility: ratio ? "visible" : "hidden" }}>
    ${children}${ratio && box && html`<i id="box" style=${inset(box)} />`}
  </div>`;
}

function Frame({ seen }) {
  const [ratio, setRatio] = useState();
  return html`<${Stage} box=${seen.view.slice(1)} ratio=${ratio}>
    <img src=${pictureOf(seen.id, "frame")} alt="The whole frame" onLoad=${({ target }) => setRatio(target.naturalWidth / target.naturalHeight)} />
  <//>`;
}

function Clip({ seen, start, blob, video, playing, onEnded, onTime }) {
  const [ratio, setRatio] = useState();
  const [time, setTime] = useState(0);
  useLayoutEffect(() => {
    const node = video.current;
    const source = (node.src = URL.createObjectURL(blob));
    let frame = requestAnimationFrame(function follow() {
      setTime(node.currentTime);
      frame = requestAnimationFrame(follow);
    });
    return () => (cancelAnimationFrame(frame), URL.revokeObjectURL(source));
  }, []);
  useEffect(() => void (playing ? video.current.play().catch(() => {}) : video.current.pause()), [playing]);
  return html`<${Stage} box=${boxAt(seen.path, start + time)} ratio=${ratio}>
    <video ref=${video} muted playsinline disablepictureinpicture onEnded=${onEnded} onTimeUpdate=${({ target }) => onTime(target.currentTime / target.duration || 0)}
      onLoadedData=${({ target }) => setRatio(target.videoWidth / target.videoHeight)} />
  <//>`;
}

// `onNext` moves on to `next`, unless `held` says that the operator is busy with this one.
export function Player({ seen, next, onNext, held }) {
  const [place, setPlace] = useState({});
  const [playing, setPlaying] = useState(true);
  const [player, video, ahead] = [useRef(), useRef(), useRef({})];
  const { piece = 0, share = 0 } = place.id === seen.id ? place : {};
  const pieces = piecesOf(seen);
  const kept = useKeptSpan(seen);
  const [clip, following] = [kept ? `${pathOf(seen)}/clip.mp4` : clipOf(seen, piece), piece + 1 < pieces ? clipOf(seen, piece + 1) : clipOf(next, 0)];
  const answer = useAnswer(clip, (signal) => (ahead.current.clip === clip ? ahead.current.blob.catch(() => cut(clip, signal)) : cut(clip, signal)));
  const blob = answer.stale ? null : answer.value;
  const isStill = !clip || Boolean(answer.error);

  useEffect(() => {
    if (!blob || !following) return;
    const coming = (ahead.current = { clip: following, blob: cut(following) });
    coming.blob.then(() => (coming.ready = true), () => {}); // It is asked for again when its turn comes.
  }, [blob, following]);
  function ended() {
    if (piece + 1 < pieces) setPlace({ id: seen.id, piece: piece + 1 });
    else if (next && !held()) onNext();
    else setPlaying(false);
  }
  useEffect(() => {
    const timer = isStill && playing && setTimeout(() => (next && !held() ? onNext() : setPlaying(false)), 1000 * STILL_SECONDS);
    return () => clearTimeout(timer);
  }, [seen.id, next?.id, isStill, playing]);
  useEffect(() => setPlaying(true), [seen.id, Boolean(kept)]);

  function seek({ target }) {
    const wanted = Math.min(pieces - 1, Math.floor(target.value));
    if (wanted !== piece) setPlace({ id: seen.id, piece: wanted });
    else if (video.current?.duration) video.current.currentTime = (target.value - piece) * video.current.duration;
  }
  const fullScreen = () => (document.fullscreenElement ? document.exitFullscreen() : player.current.requestFullscreen());
  const isCut = ahead.current.clip === clip && ahead.current.ready;
  return html`<div class="player" ref=${player}>
    <div class="screen">
      ${blob
        ? html`<${Clip} key=${clip} seen=${seen} start=${kept ? kept[0] : startOf(seen, piece)} blob=${blob} video=${video} playing=${playing}
            onEnded=${ended} onTime=${(now) => setPlace({ id: seen.id, piece, share: now })} />`
        : !isCut && html`<${Frame} key=${seen.id} seen=${seen} />`}
    </div>
    <div class="row controls">
      <button onClick=${() => setPlaying(!playing)} disabled=${isStill && !next}>${playing ? "Pause" : "Play"}</button>
      ${blob || isCut
        ? html`<input type="range" class="grow" aria-label="Position" min="0" max=${pieces} step="0.01" value=${piece + share} onInput=${seek} />`
        : html`<span class="grow" role="status">${answer.error ? `Only the stored frame can be shown: ${answer.error.message}` : clip ? "Cutting the clip…" : "This sighting has a frame and no clip."}</span>`}
      ${document.fullscreenEnabled && html`<button onClick=${fullScreen}>Full screen</button>`}
    </div>
  </div>`;
}
