// What the server understood, as chips that change the search. A chip changes its own words and no others.
import { toggled } from "../state/address.js";
import { isErased } from "../state/site.js";
import { state } from "../state/store.js";
import { Button, Crop, IconButton } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { html } from "../ui/preact.js";
import { asAsked, dayAndTime, periodOfTime } from "../ui/words.js";
import { ReasonChip } from "./reason.js";
import { ask, removeFromSearch, reword } from "./searching.js";

const LEFT_OUT = { companion: "somebody else", doubt: "uncertain", race: "race or ethnicity" };

const Chip = ({ text, kind = "", lead, title, onRemove, children }) => html`<li class="chip ${kind}" title=${title}>
  ${lead}<span class="words">${text}</span>${children}
  <${IconButton} icon="cross" label="Remove ${text}" onClick=${() => onRemove(text)} />
</li>`;

// Each gives a chip's `onRemove`.
const changing = (changes) => (what) => removeFromSearch(what, changes);
const unsaying = (kind, texts, changes = {}) => (what) =>
  reword(texts.map((text) => ({ remove: { kind, text } })), (q) => removeFromSearch(what, { ...changes, q }));

function PhraseChip({ phrase }) {
  const item = { kind: phrase.wanted ? "wanted" : "unwanted", text: phrase.text };
  const canReverse = phrase.part !== "person" || !phrase.wanted;
  return html`<${Chip} text=${asAsked(phrase)} kind=${item.kind} onRemove=${unsaying(item.kind, [item.text])}>
    ${canReverse && html`<${Button} aria-label="${phrase.wanted ? "Not" : "With"} ${phrase.text}" onClick=${() => reword([{ reverse: item }])}>
      ${phrase.wanted ? "not?" : "with?"}<//>`}
  <//>`;
}

const WordChips = ({ phrases, other_words: others, ignored }) => html`
  ${phrases.map((phrase) => html`<${PhraseChip} key=${asAsked(phrase)} phrase=${phrase} />`)}
  ${others.length > 0 && html`<${Chip} text=${others.join(" ")} title="These count only as part of the sentence" onRemove=${unsaying("word", others)} />`}
  ${ignored.map((words) => html`<${Chip} text="ignored: ${words}" kind="ignored" onRemove=${unsaying("ignored", [words])} />`)}`;

function periodInWords({ since, until, between }) {
  const bounds = since && until ? periodOfTime(since, until) : since ? `since ${dayAndTime(since)}` : until && `until ${dayAndTime(until)}`;
  return [bounds, between && `each day ${between}`].filter(Boolean).join(", ");
}

// For a filter that the description set, when its words were not meant as one.
const NotAFilter = () => html`<${Button} title="Read from your words. Press to take no filter from them."
  onClick=${() => ask({ text_filters: "false" })}>not a filter?<//>`;

function FilterChips({ address, understood }) {
  const { camera, zone, direction, since, until, between } = address;
  const said = understood?.from_text ?? { period: [], cameras: [] };
  const period = understood ? periodInWords(understood.period) : [since, until, between].filter(Boolean).join(", ");
  const area = [zone.includes(",") ? "in the area" : zone && `in ${zone}`, direction && `going ${direction}`].filter(Boolean).join(", ");
  const clock = `By the clock of ${understood?.period.zone?.replace(/^[+-]/, "UTC$&") ?? "each camera"}`;
  const icon = (name) => html`<${Icon} name=${name} />`;
  return html`
    ${camera.map((name) => html`<${Chip} key=${name} text="on ${name}" lead=${icon("camera")}
      onRemove=${changing({ camera: toggled(camera, name), ...(zone && { zone: "", direction: "" }) })} />`)}
    ${said.cameras.length > 0 && html`<${Chip} text="on ${understood.cameras.join(" or ")}" lead=${icon("camera")}
      onRemove=${unsaying("camera", said.cameras)}><${NotAFilter} /><//>`}
    ${area && html`<${Chip} text=${area} lead=${icon("area")} onRemove=${changing({ zone: "", direction: "" })} />`}
    ${period && html`<${Chip} text=${period} lead=${icon("clock")} title=${clock}
      onRemove=${unsaying("period", said.period, { since: "", until: "", between: "" })}>${said.period.length > 0 && html`<${NotAFilter} />`}<//>`}
    ${address.text_filters === "false" && html`<${Chip} text="no filters from the words" onRemove=${changing({ text_filters: "" })} />`}`;
}

const Remarks = ({ left_out: leftOut, mended, unjudged }) => [
  unjudged.length > 0 && html`<li class="quiet">can't tell from pictures: ${unjudged.join(", ")}</li>`,
  leftOut.map(({ text, reason }) => html`<li class="quiet">left out “${text}” (${LEFT_OUT[reason]})</li>`),
  Object.entries(mended).map(([typed, meant]) => html`<li class="quiet">read “${typed}” as “${meant}”</li>`),
];

// With no `understood`, as after a failure, the filters can still be taken off.
export function Chips({ understood }) {
  const { address } = state;
  const judged = (name, text) => address[name].filter((id) => !isErased(id)).map((id) => html`
    <${Chip} key=${id} text=${text} kind=${name} lead=${html`<${Crop} id=${id} />`} onRemove=${changing({ [name]: toggled(address[name], id) })} />`);
  const photo = state.photos[address.photo];
  return html`<ul class="chips" aria-label="What is being searched for">
    ${understood && html`<${WordChips} ...${understood} />`}
    ${address.photo && html`<${Chip} text="like the photo" kind="like" lead=${photo && html`<${Crop} src=${photo} />`} onRemove=${changing({ photo: "" })} />`}
    ${judged("like", "them")}${judged("unlike", "not them")}
    <${FilterChips} address=${address} understood=${understood} />
    <${ReasonChip} />
    ${understood && html`<${Remarks} ...${understood} />`}
  </ul>`;
}
