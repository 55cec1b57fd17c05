// Drawing each camera's masks and zones on its picture. They are saved in the site's file, which `watch` follows.
import { queryOf } from "../state/address.js";
import { refresh, useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { useCommand } from "../state/saving.js";
import { tellFailure, tellUndoable } from "../state/toasts.js";
import { BoxDrawing, BoxFields, checkBox, inset, pointOf } from "../ui/boxes.js";
import { Button, Empty, Failure, Message } from "../ui/controls.js";
import { submitted } from "../ui/input.js";
import { html, useState } from "../ui/preact.js";

const POLL_SECONDS = 5;
const FIRST_BOX = [0.35, 0.35, 0.65, 0.65];
const HINTS = {
  mask: "Drag over what must never be seen. Nobody in a mask is stored or alerts. What is already stored stays.",
  shape: "Click each corner of what must never be seen, in turn.",
  zone: "Drag over an area to search or alert by.",
};

const pointsOf = (corners) => corners.map((corner) => corner.join()).join(" ");
const put = (json) => request("areas", { method: "PUT", json }).finally(() => ["areas", "site"].forEach(refresh));

async function change(areas, changes, done) {
  const { version } = await put({ ...areas, ...changes, was: areas.version });
  await refresh("areas");
  tellUndoable(done, () => put({ ...areas, was: version }).catch((error) => tellFailure(`That was not undone. ${error.message}`)));
}

function Picture({ areas: { camera, masks, zones }, draft, onDraft }) {
  const address = `api/areas/picture.jpg?${queryOf({ camera, masks: masks.length && String(masks.flat(2).reduce((sum, each) => sum + each)) })}`;
  const [[answered, isMissing], setAnswer] = useState([]);
  const addCorner = (event) => onDraft({ corners: [...draft.corners, pointOf(event)] });
  return html`
    ${isMissing && html`<${Message} kind="warn">The camera gives no picture, and nobody has been seen on it. You can still give an area by its numbers.<//>`}
    ${!answered && html`<p class="waiting" role="status"><progress /> Asking the camera for a picture…</p>`}
    <div class="canvas ${isMissing ? "blank" : ""}" hidden=${!answered}>
      <img src=${address} alt="The view of ${camera}" hidden=${isMissing} onLoad=${() => setAnswer([true, false])} onError=${() => setAnswer([true, true])} />
      <svg viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden="true">
        ${masks.map((corners) => html`<polygon class="mask" points=${pointsOf(corners)} />`)}
        ${draft?.corners && html`<polygon class="draft" points=${pointsOf(draft.corners)} />`}
      </svg>
      ${masks.map((corners, place) => html`<i class="named mask" style=${inset([...corners[0], 1, 1])}><b>Mask ${place + 1}</b></i>`)}
      ${Object.entries(zones).map(([name, box]) => html`<i class="named zone" style=${inset(box)}><b>${name}</b></i>`)}
      ${draft?.corners?.map((corner) => html`<i class="corner" style=${inset([...corner, ...corner])} />`)}
      ${draft?.corners ? html`<div class="drawing" onClick=${addCorner} />` : draft && html`<${BoxDrawing} box=${draft.box} onChange=${(box) => onDraft({ box })} />`}
    </div>`;
}

function Editor({ areas }) {
  const { camera, masks, zones } = areas;
  const [draft, setDraft] = useState(null); // Its `kind`, and its `box` or `corners`.
  const command = useCommand();
  const redraw = (changes) => setDraft({ ...draft, ...changes });
  async function add({ name }) {
    if (draft.box) checkBox(draft.box);
    if (draft.kind === "zone" && name.trim() in zones) throw new Error("This camera has a zone of that name. Remove it first.");
    if (draft.kind === "zone") await change(areas, { zones: { ...zones, [name]: draft.box } }, `Saved the zone “${name.trim()}”.`);
    else await change(areas, { masks: [...masks, draft.box ?? draft.corners] }, `Saved the mask on ${camera}.`);
    setDraft(null);
  }
  const remove = (changes, what) => command.run(() => change(areas, changes, `Removed ${what}.`));
  const listed = [
    ...masks.map((_, place) => [`Mask ${place + 1}`, { masks: masks.toSpliced(place, 1) }, `a mask from ${camera}`]),
    ...Object.keys(zones).map((name) => [`Zone “${name}”`, { zones: { ...zones, [name]: undefined } }, `the zone “${name}”`]),
  ];
  return html`<div class="beside">
    <section class="panel stack"><${Picture} areas=${areas} draft=${draft} onDraft=${redraw} /></section>
    <section class="panel stack" aria-label="Masks and zones of ${camera}">
      <h2>${camera}</h2>
      ${draft ? html`<form class="stack" onSubmit=${submitted((fields) => command.run(() => add(fields)))}>
        <p>${HINTS[draft.kind]}</p>
        ${draft.box && html`<div class="row wrap ends"><${BoxFields} box=${draft.box} onChange=${(box) => redraw({ box })} /></div>`}
        ${draft.kind === "zone" && html`<label>The zone's name <input name="name" required maxlength="100" autocomplete="off" /></label>`}
        <div class="row right">
          <${Button} onClick=${() => setDraft(null)}>Cancel<//>
          <button class="primary" disabled=${command.isBusy || draft.corners?.length < 3}>Save the ${draft.kind === "zone" ? "zone" : "mask"}</button>
        </div>
      </form>` : html`<div class="row wrap">
        <${Button} icon="plus" onClick=${() => setDraft({ kind: "mask", box: FIRST_BOX })}>Mask<//>
        <${Button} icon="plus" onClick=${() => setDraft({ kind: "shape", corners: [] })}>Mask of any shape<//>
        <${Button} icon="plus" onClick=${() => setDraft({ kind: "zone", box: FIRST_BOX })}>Zone<//>
      </div>`}
      <${Failure} error=${command.error} />
      ${!listed.length && html`<p class="quiet">It has no mask and no zone.</p>`}
      <ul class="rows">${listed.map(([name, without, what]) => html`<li key=${name} aria-label=${name}>
        <b class="grow">${name}</b><${Button} kind="small danger" disabled=${command.isBusy} onClick=${() => remove(without, what)}>Remove<//>
      </li>`)}</ul>
    </section>
  </div>`;
}

export function CameraAreas() {
  const { value: cameras, error, retry } = useLoad("areas", "", (signal) => request("areas", { signal }), { every: () => POLL_SECONDS });
  const [name, setName] = useState(null);
  const chosen = cameras?.find(({ camera }) => camera === name) ?? cameras?.[0];
  return html`
    <${Failure} error=${error} retry=${retry} />
    ${cameras?.length === 0 && html`<${Empty} icon="camera" title="There is no camera to draw on">
      <p>Masks are kept in the site's file. Whoever runs this server can name the cameras there, and start it with <code>--config</code>.</p>
    <//>`}
    ${cameras?.length > 1 && html`<div class="row wrap choices">
      ${cameras.map(({ camera }) => html`<${Button} aria-pressed=${camera === chosen.camera} onClick=${() => setName(camera)}>${camera}<//>`)}
    </div>`}
    ${chosen && html`<${Editor} key=${chosen.camera} areas=${chosen} />`}`;
}
