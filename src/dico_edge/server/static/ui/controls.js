// The small pieces that many views use.
import { go, linkTo } from "../state/address.js";
import { path } from "../state/requests.js";
import { state } from "../state/store.js";
import { Icon } from "./icons.js";
import { html, useLayoutEffect, useRef, useState } from "./preact.js";
import { asAsked } from "./words.js";

export const pictureOf = (id, kind = "crop") => `api/${path`sightings/${id}`}/${kind}.jpg`;

// A sighting's crop, over a blurred copy that fills its box. One that fails is asked for again when the server is back.
export function Crop({ id, src = pictureOf(id) }) {
  const [failure, setFailure] = useState(null);
  const attempt = `${src} ${state.recoveries}`;
  return html`<span class="crop">${failure !== attempt && html`
    <img class="fill" src=${src} alt="" loading="lazy" />
    <img src=${src} alt="" loading="lazy" onError=${() => setFailure(attempt)} />`}
  </span>`;
}

export const Button = ({ icon, kind = "", children, ...attributes }) =>
  html`<button type="button" class=${kind} ...${attributes}>${icon && html`<${Icon} name=${icon} />`}${children}</button>`;

export const IconButton = ({ icon, label, kind = "", ...attributes }) =>
  html`<${Button} icon=${icon} kind="icon-only ${kind}" aria-label=${label} title=${label} ...${attributes} />`;

// A link to the present address with some changes. It can be copied, or opened in another tab.
export function Link({ to, children, ...attributes }) {
  function follow(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(to);
  }
  return html`<a href=${linkTo(to)} onClick=${follow} ...${attributes}>${children}</a>`;
}

// `kind` is "info", "good", "warn" or "bad".
export const Message = ({ kind = "info", icon, action, children, ...attributes }) =>
  html`<div class="message ${kind}" ...${attributes}>
    <${Icon} name=${icon ?? { info: "clock", good: "check" }[kind] ?? "warning"} /><p>${children}</p>${action}
  </div>`;

export const Failure = ({ error, retry }) => error && html`
  <${Message} kind="bad" role="alert" action=${retry && html`<${Button} kind="small" onClick=${retry}>Try again<//>`}>${error.message}<//>`;

export const Empty = ({ icon, title, children }) =>
  html`<div class="empty"><${Icon} name=${icon} />${title && html`<h2>${title}</h2>`}${children}</div>`;

// A view's title. It takes the focus when the view opens, so that a screen reader says where the operator now is.
export function ViewHeading({ back, children, actions }) {
  const heading = useRef();
  useLayoutEffect(() => {
    heading.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, []);
  return html`<div class="view-heading">
    ${back && html`<${Link} class="button" to=${back.to}><${Icon} name="back" />${back.label}<//>`}
    <h1 tabindex="-1" ref=${heading}>${children}</h1>
    <div class="row wrap">${actions}</div>
  </div>`;
}

export const Strength = ({ strong }) => html`<span class="tag ${strong ? "strong" : "weak"}">${strong ? "Strong match" : "Weak match"}</span>`;

function verdictOn({ fit, judged, misfit }) {
  if (judged === false) return { kind: "unjudged", icon: "unknown", says: "can't tell" };
  if (fit >= 0.5) return { kind: "fits", icon: "check", says: "fits" };
  return misfit ? { kind: "misfit", icon: "cross", says: "does not fit" } : { kind: "unsure", icon: "question", says: "unsure" };
}

// How each phrase of the description fits one person.
export const Ticks = ({ parts }) => parts.length > 0 && html`<ul class="ticks">${parts.map((part) => {
  const { kind, icon, says } = verdictOn(part);
  return html`<li class=${kind} title=${says}>
    <${Icon} name=${icon} /><span>${asAsked(part)}<span class=${kind === "unjudged" ? "" : "unseen"}>: ${says}</span></span>
  </li>`;
})}</ul>`;
