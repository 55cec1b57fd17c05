// The bar at the top: the places to go, whether edits are saved, how the cameras are, and help.
import { currentCase } from "../cases/open-case.js";
import { inbox } from "../inbox/matches.js";
import { NEW_SEARCH, TO_RESULTS } from "../state/address.js";
import { discard, sendEdits, unsavedEdits } from "../state/saving.js";
import { may, status } from "../state/site.js";
import { state } from "../state/store.js";
import { Button, IconButton, Link } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { Icon } from "../ui/icons.js";
import { useShortcut } from "../ui/input.js";
import { html, useState } from "../ui/preact.js";
import { signOut } from "./sign-in.js";
import { CameraStatus } from "./site-status.js";

const KEYS = [
  ["/", "Go to the description"],
  ["← ↑ → ↓", "Move among the people"],
  ["Enter", "Play them, and follow their route"],
  ["Y", "This is them"],
  ["N", "Not them"],
  ["K", "Keep in the case"],
  ["Esc", "Back to the results"],
  ["Ctrl Z", "Undo"],
  ["?", "This help"],
];

const Help = ({ onClose }) => html`<${Dialog} title="Help" kind="narrow" onClose=${onClose}>
  <p>A match is a lead for you to check, not an identification. People are matched by their clothes and appearance, with no face recognition.</p>
  <dl class="keys">${KEYS.map(([key, meaning]) => html`<dt><kbd>${key}</kbd></dt><dd>${meaning}</dd>`)}</dl>
  <p><a href="docs">The API, for programmers</a></p>
<//>`;

const UnsavedEdits = ({ onClose }) => html`<${Dialog} title="Changes that are not saved" onClose=${onClose}>
  ${!unsavedEdits().length && html`<p>Everything is saved.</p>`}
  <ul class="rows">${unsavedEdits().map((edit) => html`<li key=${edit.id}>
    <div class="grow">
      <b>${edit.label}</b>
      ${edit.text && html`<blockquote>${edit.text}</blockquote>`}
      <p class="quiet">${edit.error} ${edit.status === "refused" ? "" : "It will be saved as soon as it can be."}</p>
    </div>
    ${edit.status === "failing" && html`<${Button} kind="small" onClick=${sendEdits}>Try now<//>`}
    <${Button} kind="small" onClick=${() => discard(edit.id)}>Discard<//>
  </li>`)}</ul>
<//>`;

function SaveStatus() {
  const [isOpen, setOpen] = useState(false);
  const edits = unsavedEdits();
  const hasFailed = edits.some((edit) => edit.status !== "waiting");
  return html`
    <span id="saved" role="status">${hasFailed
      ? html`<${Button} icon="warning" kind="pill unsaved" onClick=${() => setOpen(true)}>Not saved<//>`
      : edits.length ? "Saving…" : state.hasSaved && html`<${Icon} name="check" />Saved`}</span>
    ${isOpen && html`<${UnsavedEdits} onClose=${() => setOpen(false)} />`}`;
}

export function TopBar({ view }) {
  const [helps, setHelps] = useState(false);
  const [kept, unjudged] = [currentCase(), inbox().new];
  const current = (...views) => (views.includes(view) ? "page" : undefined);
  useShortcut("?", () => setHelps(true));
  return html`<header class="top-bar">
    <${Link} class="brand" to=${NEW_SEARCH} title="New search"><img src="static/icon.svg" alt="" />dico-edge<//>
    <nav aria-label="Main">
      <${Link} id="to-search" to=${TO_RESULTS} aria-current=${current("search", "route")}><${Icon} name="search" /><span>Search</span><//>
      ${may("operator") && html`<${Link} id="to-inbox" to=${{ view: "inbox" }} aria-current=${current("inbox")}>
        <${Icon} name="bell" /><span>Inbox</span>${unjudged > 0 && html`<b class="count urgent">${unjudged}<span class="unseen"> new</span></b>`}
      <//>
      <${Link} id="to-case" to=${{ view: "case" }} aria-current=${current("case", "cases", "export")}>
        <${Icon} name="case" /><span>${kept?.name ?? "Cases"}</span>
        ${kept && html`<b class="count">${kept.sightings.length}<span class="unseen"> kept</span></b>`}
      <//>`}
      ${may("admin") && html`<${Link} id="to-admin" to=${{ view: "admin" }} aria-current=${current("admin")}><${Icon} name="admin" /><span>Admin</span><//>`}
    </nav>
    <${SaveStatus} />
    <${CameraStatus} />
    <${IconButton} icon="help" label="Help" kind="pill" onClick=${() => setHelps(true)} />
    ${status().user?.name && html`<span id="user" title="Signed in as ${status().user.role}">${status().user.name}</span>`}
    ${status().user?.has_session && html`<${Button} id="sign-out" kind="pill" onClick=${signOut}>Sign out<//>`}
    ${helps && html`<${Help} onClose=${() => setHelps(false)} />`}
  </header>`;
}
