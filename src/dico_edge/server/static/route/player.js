// Playing a route: each sighting in pieces, then the next, with a box that follows the person.
import { useLoad } from "../state/loading.js";
import { path, request } from "../state/requests.js";
import { boxAt, inset } from "../ui/boxes.js";
import { pictureOf } from "../ui/controls.js";
import { FullScreenButton, PlayButton, Scrubber, Still, Video } from "../ui/playback.js";
import { html, useEffect, useRef, useState } from "../ui/preact.js";

const MARGIN_SECONDS = 1; // These two are the server's.
const PIECE_SECONDS = 20;
const STILL_SECONDS = 3; // A sighting with no clip is shown for this long.
const CUTTING_SECONDS = 120;
const RETRY_SECONDS = 5; // For footage that may come back, as when a disk is mounted again.

const Box = ({ box }) => box && html`<i id="box" style=${inset(box)} />`;
const cut = (clip, signal) => request(clip, { signal, seconds: CUTTING_SECONDS, blob: true });

// The pieces in which a sighting is played, each { clip, start, end }. A live one has the one clip that it kept.
function piecesOf(seen, keptSpan) {
  const clip = path`sightings/${seen.id}/clip.mp4`;
  if (seen.kind !== "video") return keptSpan ? [{ clip, start: keptSpan[0], end: keptSpan[1] }] : [];
  const first = Math.max(0, seen.start - MARGIN_SECONDS);
  return Array.from({ length: Math.max(1, Math.ceil((seen.end - first) / PIECE_SECONDS)) }, (_, place) => {
    const start = first + place * PIECE_SECONDS;
    return { clip: `${clip}?start=${start}`, start, end: Math.min(start + PIECE_SECONDS, seen.end + MARGIN_SECONDS) };
  });
}

function whyStill({ error, piece, details, seen }) {
  if (error) return `Only a still can be shown: ${error.message}`;
  if (piece || (seen.kind === "stream" && !details)) return "Getting the clip…";
  return details?.clip_coming ? "The clip is still being recorded, and will play by itself." : "This sighting has a still and no clip.";
}

function Playback({ seen, details, startAt, next, onNext, isHeld, ahead }) {
  const pieces = piecesOf(seen, details?.clip);
  const [seek, setSeek] = useState({ time: startAt ? startAt - MARGIN_SECONDS : 0 });
  const [shownTime, setShownTime] = useState(null);
  const [isPlaying, setPlaying] = useState(true);
  const place = Math.max(0, pieces.findLastIndex(({ start }) => start <= seek.time));
  const piece = pieces[place];
  const time = shownTime ?? Math.max(seek.time, piece?.start ?? 0);

  function load(signal) {
    const early = ahead.current?.clip === piece.clip && ahead.current.blob;
    ahead.current = null;
    return early ? early.catch(() => cut(piece.clip, signal)) : cut(piece.clip, signal);
  }
  const { value: blob, error } = useLoad("clip", piece?.clip ?? null, load, { every: (outcome) => outcome.error && RETRY_SECONDS });
  const following = pieces[place + 1] ?? (next && piecesOf(next)[0]);
  useEffect(() => {
    if (!blob || !following) return;
    ahead.current = { clip: following.clip, blob: cut(following.clip) };
    ahead.current.blob.catch(() => {}); // It is asked for again when its turn comes.
  }, [blob, following?.clip]);

  function jump(to) {
    setSeek({ time: to });
    setShownTime(null);
  }
  const [hasEnded, setEnded] = useState(false);
  function finish() {
    if (next && !isHeld()) return onNext();
    setPlaying(false);
    setEnded(true);
  }
  function toggle() {
    if (hasEnded && !isPlaying) jump(0);
    setEnded(false);
    setPlaying(!isPlaying);
  }
  const isStill = Boolean(error) || (!piece && Boolean(details) && !details.clip_coming);
  useEffect(() => {
    const timer = isStill && isPlaying && next && setTimeout(finish, 1000 * STILL_SECONDS);
    return () => clearTimeout(timer);
  }, [isStill, isPlaying, next?.id]);

  return html`
    <div class="screen">${blob
      ? html`<${Video} key=${piece.clip} blob=${blob} start=${piece.start} seek=${seek} isPlaying=${isPlaying} onTime=${setShownTime}
          onEnded=${() => (pieces[place + 1] ? jump(pieces[place + 1].start) : finish())}><${Box} box=${boxAt(seen.path, time)} /><//>`
      : (place === 0 || error) && html`<${Still} src=${pictureOf(seen.id, "frame")}><${Box} box=${seen.view.slice(1)} /><//>`}
    </div>
    <div class="row controls">
      <${PlayButton} isPlaying=${isPlaying && !(isStill && !next)} disabled=${isStill && !next} onClick=${toggle} />
      ${piece && !error && (blob || place > 0 || seek.time > 0)
        ? html`<${Scrubber} seen=${seen} range=${[pieces[0].start, pieces.at(-1).end]} time=${time} onSeek=${(to) => (setEnded(false), jump(to))} />`
        : html`<p class="grow" role="status">${whyStill({ error, piece, details, seen })}</p>`}
      <${FullScreenButton} />
    </div>`;
}

// `onNext` moves on to `next`, unless `isHeld()` says that the operator is busy with this one.
export function Player(properties) {
  const ahead = useRef(null); // The next piece, which is fetched while this one plays.
  return html`<div class="player"><${Playback} key=${properties.seen.id} ahead=${ahead} ...${properties} /></div>`;
}
