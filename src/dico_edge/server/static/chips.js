// What the server understood, as chips that change the search.
import { go, toggled } from "./address.js";
import { photoNamed } from "./photo.js";
import { pictureOf } from "./server.js";
import { erased } from "./status.js";
import { html } from "./view.js";
import { asked, description, moment } from "./words.js";

const Chip = ({ text, kind = "", picture, remove, children }) => html`<li class="chip ${kind}">
  ${picture && html`<img src=${picture} alt="" />`}<span>${text}</span>${children}
  <button aria-label="Remove ${text}" onClick=${remove}>×</button>
</li>`;

function periodInWords({ since, until, between, zone }) {
  const parts = [since && `from ${moment(since)}`, until && `until ${moment(until)}`, between && `each day ${between}`].filter(Boolean);
  return parts.length ? `${parts.join(", ")} (${zone?.replace(/^[+-]/, "UTC$&") ?? "each camera's own zone"})` : "";
}

const LEFT_OUT = { companion: "somebody else", doubt: "uncertain", race: "race or ethnicity" };

function Phrases({ understood }) {
  const { phrases, other_words, ignored, mended, left_out } = understood;
  const reword = (changes) => () => go({ q: description({ ...understood, ...changes }), top: "" });
  return html`
    ${phrases.map((phrase, place) => html`
      <${Chip} text=${asked(phrase)} kind=${phrase.wanted ? "wanted" : "unwanted"} remove=${reword({ phrases: phrases.toSpliced(place, 1) })}>
        <button aria-label="${phrase.wanted ? "Not" : "With"} ${phrase.text}"
          onClick=${reword({ phrases: phrases.with(place, { ...phrase, wanted: !phrase.wanted }) })}>${phrase.wanted ? "not?" : "with?"}</button>
      <//>`)}
    ${other_words.length > 0 && html`<${Chip} text=${other_words.join(" ")} remove=${reword({ other_words: [] })} />`}
    ${ignored.map((words) => html`<${Chip} text="ignored: ${words}" kind="ignored" remove=${reword({ ignored: toggled(ignored, words) })} />`)}
    ${left_out.map(({ text, reason }) => html`<li class="quiet">left out “${text}” (${LEFT_OUT[reason]})</li>`)}
    ${Object.entries(mended).map(([typed, meant]) => html`<li class="quiet">read “${typed}” as “${meant}”</li>`)}`;
}

// With no `understood`, as after a failure, the filters can still be taken off.
export function Chips({ state, understood }) {
  const period = understood ? periodInWords(understood.period) : [state.since, state.until, state.between].filter(Boolean).join(", ");
  const area = [state.zone.includes(",") ? "in the area" : state.zone && `in ${state.zone}`, state.direction && `going ${state.direction}`];
  // A filter that the description set is taken off by taking its words out.
  const named = understood?.from_text ?? { period: [], cameras: [] };
  const unsaid = (words) => words.reduce((q, each) => q.replace(each, ""), state.q).replace(/ {2,}/g, " ").replace(/^[ ,]+|[ ,]+$/g, "");
  const judged = (name, text) => state[name].filter((id) => !erased.get().has(id)).map((id) => html`
    <${Chip} key=${id} text=${text} kind=${name} picture=${pictureOf(id)} remove=${() => go({ [name]: toggled(state[name], id) })} />`);
  return html`<ul class="chips" aria-label="What was understood">
    ${understood && html`<${Phrases} understood=${understood} />`}
    ${state.photo && html`<${Chip} text="like the photo" kind="like" picture=${photoNamed(state.photo)} remove=${() => go({ photo: "" })} />`}
    ${judged("like", "them")}${judged("unlike", "not them")}
    ${state.camera.map((camera) => html`
      <${Chip} text="on ${camera}" remove=${() => go({ camera: toggled(state.camera, camera), zone: "", direction: "" })} />`)}
    ${named.cameras.length > 0 && html`<${Chip} text="on ${understood.cameras.join(" or ")}" remove=${() => go({ q: unsaid(named.cameras) })} />`}
    ${area.some(Boolean) && html`<${Chip} text=${area.filter(Boolean).join(", ")} remove=${() => go({ zone: "", direction: "" })} />`}
    ${period && html`<${Chip} text=${period} remove=${() => go({ q: unsaid(named.period), since: "", until: "", between: "" })} />`}
  </ul>`;
}
