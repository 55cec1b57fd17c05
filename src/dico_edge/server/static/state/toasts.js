// Saying what has just happened, and undoing it.
import { state, update } from "./store.js";

const MOST_UNDOABLE = 100;

// `action` is { label, run }, for a button beside the text.
export const tell = (text, action) => update({ toast: { text, action } });
export const tellFailure = (text) => update({ toast: { text, isFailure: true } });
export const closeToast = () => update({ toast: null });

export function tellUndoable(text, reverse) {
  update({ undoable: [...state.undoable, { text, reverse }].slice(-MOST_UNDOABLE) });
  tell(text, { label: "Undo", run: undo });
}

export function undo() {
  const last = state.undoable.at(-1);
  if (!last) return;
  update({ undoable: state.undoable.slice(0, -1) });
  tell(`Undone: ${last.text}`);
  last.reverse();
}
