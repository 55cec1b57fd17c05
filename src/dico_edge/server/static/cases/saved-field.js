// A text field that saves itself as it is typed in, and says whether it has.
import { discard, editOf, failingEdit, saveText, sendEdits } from "../state/saving.js";
import { Button } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { html, useId, useState } from "../ui/preact.js";

const tidy = (text) => text.trim().split(/\s+/).join(" ");

function Conflict({ edit, stored, canHoldBoth, overwrite, giveWay }) {
  return html`<div class="conflict" role="alert">
    <p><b>Not saved.</b> While you were typing, somebody else changed this to:</p>
    <blockquote>${stored || "(nothing)"}</blockquote>
    <div class="row wrap">
      ${canHoldBoth && html`<${Button} kind="small primary" onClick=${() => overwrite(`${stored}\n${edit.text}`)}>Keep both<//>`}
      <${Button} kind="small" onClick=${() => overwrite(edit.text)}>Keep mine<//>
      <${Button} kind="small" onClick=${giveWay}>Keep theirs<//>
    </div>
  </div>`;
}

// `stored` is the server's text. It is saved by a PATCH of `name` to `path`, and `what` names it among unsaved changes.
export function SavedField({ label, what, path, name, stored, tag = "input", ...attributes }) {
  const id = useId();
  const [typed, setTyped] = useState(null);
  const field = `${path} ${name}`;
  const edit = editOf(field);
  // The server trims what it stores, which must not take a space from under the typing.
  const isOwn = typed !== null && tidy(typed) === tidy(stored);
  function type(text, options) {
    setTyped(text);
    saveText({ label: what, path, method: "PATCH", reloads: ["case"], field, name, text, was: stored }, options);
  }
  // An edit that waits behind one that is failing is no nearer to being saved.
  const failure = edit?.status === "waiting" ? failingEdit() : edit?.status !== "saved" && edit;
  return html`<div class="saved-field ${failure ? "failed" : ""}">
    <div class="row">
      <label for=${id} class="grow">${label}</label>
      <span class="state" role="status">
        ${failure ? !failure.isConflict && html`<b>Not saved. ${failure.error} ${failure.status === "refused" ? "" : "Trying again…"}</b>`
          : edit?.status === "waiting" ? "Saving…" : (edit || isOwn) && html`<${Icon} name="check" />Saved`}
      </span>
    </div>
    <${tag} id=${id} ...${attributes} value=${edit?.text ?? (isOwn ? typed : stored)}
      onInput=${({ target }) => type(target.value)} onBlur=${sendEdits} />
    ${edit?.isConflict && html`<${Conflict} edit=${edit} stored=${stored} canHoldBoth=${tag === "textarea"}
      overwrite=${(text) => type(text, { overwrite: true })} giveWay=${() => discard(edit.id)} />`}
  </div>`;
}
