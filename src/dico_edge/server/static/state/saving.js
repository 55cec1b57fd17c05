// The one way to change what the server holds. Edits wait in `state.edits`, are sent in order, and are tried again until
// the server takes or refuses them. They outlive a reload, so each is plain data, and each must be safe to repeat:
//
//   label               What it does, for the list of unsaved changes.
//   path, method, json  Its request.
//   reloads             The names of the loads that it changes. Until they are fresh, views draw the edit over them.
//   effect              Whatever those views need for that.
//   field, text, was    For typing: which field, its new text, and the stored text that the typing started from.
//   status              "waiting", "failing" (it will be tried again), "refused" or "saved".
import { useState } from "../ui/preact.js";
import { refresh } from "./loading.js";
import { request } from "./requests.js";
import { state, update } from "./store.js";
import { tellFailure } from "./toasts.js";

const TYPING_PAUSE_SECONDS = 0.6;
const RETRY_SECONDS = 3;
const CONFLICT = 409;
let sending = null;
let timer;

export const randomId = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
const isDue = ({ status }) => status === "waiting" || status === "failing";
const change = (id, changes) => update({ edits: state.edits.map((edit) => (edit.id === id ? { ...edit, ...changes } : edit)) });
export const discard = (id) => update({ edits: state.edits.filter((edit) => edit.id !== id) });
export const unsavedEdits = () => state.edits.filter(({ status }) => status !== "saved");
export const failingEdit = () => state.edits.find(({ status }) => status === "failing");
export const editOf = (field) => state.edits.findLast((edit) => edit.field === field);

// The effects of the edits that the loads may not show yet, the oldest first.
export const pendingEffects = (kind) => state.edits.map((edit) => edit.effect).filter((effect) => effect?.kind === kind);

function sendAfter(seconds) {
  clearTimeout(timer);
  timer = setTimeout(sendEdits, 1000 * seconds);
}

// Typed text is never dropped: all of the field's edits become one, which waits for the operator.
function refuse(edit, error) {
  update({ hasSaved: false });
  if (!edit.field) {
    discard(edit.id);
    return tellFailure(`${edit.label}: not saved. ${error.message}`);
  }
  const refused = { ...editOf(edit.field), was: edit.was, status: "refused", error: error.message, isConflict: error.status === CONFLICT };
  update({ edits: [...state.edits.filter(({ field }) => field !== edit.field), refused] });
}

// A field's request is made here, from its text, so that the edit holds that text only once.
function bodyOf({ json, field, name, text, was }) {
  if (!field) return json;
  return name === "note" ? { note: text, was } : { [name]: text, was: { [name]: was } };
}

async function sendDue() {
  for (let edit; (edit = state.edits.find(isDue)); ) {
    const { id, reloads = [] } = edit;
    change(id, { isSent: true });
    try {
      await request(edit.path, { method: edit.method, json: bodyOf(edit) });
      change(id, { status: "saved" });
      update({ hasSaved: true });
      Promise.all(reloads.map(refresh)).then(() => discard(id));
    } catch (error) {
      if (!error.isRefusal) {
        change(id, { status: "failing", error: error.message });
        return sendAfter(RETRY_SECONDS);
      }
      refuse(edit, error);
      reloads.forEach(refresh);
    }
    if (state.edits.find(isDue)?.field) return sendAfter(TYPING_PAUSE_SECONDS);
  }
}

export function sendEdits() {
  if (!state.locked) sending ??= sendDue().finally(() => (sending = null));
  return sending;
}

export function save(edit) {
  update({ edits: [...state.edits, { ...edit, id: randomId(), status: "waiting" }] });
  sendEdits();
}

// Call it at each keystroke. `was` is the stored text, and `overwrite` replaces that even after a conflict.
export function saveText(edit, { overwrite = false } = {}) {
  const last = editOf(edit.field);
  // An edit that was sent may have arrived though its answer did not, so the next one starts from its text.
  const follows = last?.isSent && last.status !== "refused";
  const was = !last || overwrite ? edit.was : follows ? last.text : last.was;
  const others = state.edits.filter((each) => each !== last || follows);
  update({ edits: [...others, { ...edit, was, id: randomId(), status: "waiting" }] });
  sendAfter(TYPING_PAUSE_SECONDS);
}

// Rejects if an edit cannot be saved just now, or waits for the operator.
export async function allSaved() {
  while (state.edits.some(isDue)) {
    await sendEdits();
    if (failingEdit() || state.locked) break;
  }
  const [unsaved] = unsavedEdits();
  if (unsaved) throw new Error(`Some changes are not saved. ${unsaved.error ?? ""}`);
}

// For a command whose answer the operator waits for, such as beginning a case. Unlike an edit, it is never sent later
// by itself. `run(work)` does nothing while the last work goes on, and `error` is that work's failure.
export function useCommand() {
  const [status, setStatus] = useState({});
  async function run(work) {
    if (status.isBusy) return;
    setStatus({ isBusy: true });
    try {
      await work();
      setStatus({});
    } catch (error) {
      setStatus({ error, recoveries: state.recoveries });
    }
  }
  return { run, isBusy: Boolean(status.isBusy), error: status.recoveries === state.recoveries ? status.error : undefined };
}

update({ edits: unsavedEdits() });
addEventListener("beforeunload", (event) => unsavedEdits().length && event.preventDefault());
