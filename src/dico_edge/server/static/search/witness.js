// Asking the witness for what a description lacks, one thing at a time. Each answer is added to the operator's words.
import { go } from "../state/address.js";
import { state } from "../state/store.js";
import { Button } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { html, useState } from "../ui/preact.js";
import { capitalised } from "../ui/words.js";
import { reword } from "./searching.js";

// In the order in which they narrow a search most. `anyKind` is the word for a colour that is given with no kind.
const QUESTIONS = [
  { part: "top", text: "What top were they wearing?", anyKind: "top", kinds: ["jacket", "coat", "hoodie", "sweater", "t-shirt", "dress"] },
  { part: "bottom", text: "What was on their legs?", anyKind: "bottoms", kinds: ["jeans", "trousers", "shorts", "skirt", "leggings"] },
  { part: "bag", text: "Did they have a bag?", anyKind: "bag", kinds: ["backpack", "shoulder bag", "handbag"], none: "no bag" },
  { part: "feet", text: "What shoes did they have?", anyKind: "shoes", kinds: ["sneakers", "boots", "sandals", "high heels"] },
];
const MOST_UNREAD_WORDS = 2;
const COLOURS = {
  black: "#16181d", grey: "#8b9099", white: "#ffffff", beige: "#d9c5a0", brown: "#7a4e2d", red: "#d92d2d",
  orange: "#f08a1c", yellow: "#f4d222", green: "#2f9e4f", blue: "#2d63d9", purple: "#8445c2", pink: "#f291bc",
};

function isAnswered({ part }, phrases) {
  const isWholeOutfit = (phrase) => /\b(dress|overalls)$/.test(phrase.text);
  return phrases.some((phrase) => {
    if (phrase.part === part) return phrase.wanted || part === "bag"; // "No jeans" does not say what they did wear.
    return phrase.wanted && ((part === "top" && phrase.part === "clothes") || (part === "bottom" && isWholeOutfit(phrase)));
  });
}

function Answers({ question }) {
  const [{ colour, kind }, setAnswer] = useState({});
  const words = (colour || kind) && [colour, kind ?? question.anyKind].filter(Boolean).join(" ");
  const pick = (changes) => () => setAnswer({ colour, kind, ...changes });
  const doNotKnow = () => go({ unknown: [...state.address.unknown, question.part] }, { replace: true });
  return html`<div class="answers">
    <div class="swatches" role="group" aria-label="Colour">${Object.entries(COLOURS).map(([name, shade]) => html`
      <button type="button" aria-label=${name} title=${capitalised(name)} aria-pressed=${name === colour} style=${{ "--shade": shade }}
        onClick=${pick({ colour: name === colour ? undefined : name })} />`)}
    </div>
    <div class="row wrap choices" role="group" aria-label="Kind">
      ${question.kinds.map((name) => html`
        <${Button} aria-pressed=${name === kind} onClick=${pick({ kind: name === kind ? undefined : name })}>${name}<//>`)}
      ${question.none && html`<${Button} onClick=${() => reword([{ add: question.none }])}>${question.none}<//>`}
    </div>
    <div class="row ending">
      <${Button} kind="small ${words ? "primary" : ""}" disabled=${!words} aria-label=${words && `Add “${words}”`} onClick=${() => reword([{ add: words }])}>Add<//>
      <${Button} kind="small plain" onClick=${doNotKnow}>Don't know<//>
    </div>
  </div>`;
}

export function Witness({ understood: { sentence, phrases, other_words: others } }) {
  const [isOpen, setOpen] = useState(false); // On a phone. A wide screen always shows the answers.
  // Many words with no phrase among them are in another language, to which English answers would add nothing.
  const canAdd = sentence !== null && (phrases.length > 0 || others.length <= MOST_UNREAD_WORDS);
  const question = canAdd && QUESTIONS.find((each) => !isAnswered(each, phrases) && !state.address.unknown.includes(each.part));
  return question && html`<section id="witness" class=${isOpen ? "open" : ""} aria-label="Ask the witness">
    <div class="question">
      <${Icon} name="witness" />
      <p aria-live="polite"><span>Ask the witness</span> <b>${question.text}</b></p>
      <${Button} kind="small" aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}>${isOpen ? "Hide" : "Answer"}<//>
    </div>
    <${Answers} key=${question.part} question=${question} />
  </section>`;
}
