// The form for a match's note, and for acknowledging it.

import { button, buttons, field, fill, form, h, quiet } from "../shared/dom.js";
import { ask, change } from "./api.js";

/** `show` takes the match as it is stored, and `changed` is called after a change. */
export function reviewForm(id, changed) {
  const [note, clash] = [h("textarea", { rows: 2, oninput: keepDraft }), h("div", { role: "alert" })];
  const acknowledgeButton = button("Acknowledge", acknowledge, { class: "primary" });
  const actions = buttons(acknowledgeButton, h("button", {}, "Save note"));
  const element = form(async () => (await saveNote()) && changed(), field("Note", note), clash, actions);
  element.hidden = true;
  // Unsaved text outlives a reload, and a visit to another view.
  const shelf = `cepdb note ${id}`;
  const draft = JSON.parse(sessionStorage.getItem(shelf));
  /** The stored note that the field's text began as. */
  let was = draft?.was ?? "";
  note.value = draft?.text ?? "";
  if (draft) fill(clash, quiet("This note is not saved yet."));
  const isEdited = () => note.value !== was.replace(/\r\n?/g, "\n");

  function keepDraft() {
    if (isEdited()) sessionStorage.setItem(shelf, JSON.stringify({ text: note.value, was }));
    else sessionStorage.removeItem(shelf);
  }

  async function saveNote() {
    const text = note.value;
    if (!(await change("note", { id, text, was }, "Note saved.", keepBoth))) return false;
    was = text;
    keepDraft();
    fill(clash);
    return true;
  }

  async function keepBoth(cause) {
    const theirs = (await ask("match", { id })).match.note ?? "";
    const mine = note.value.startsWith(was) ? note.value.slice(was.length) : note.value;
    [note.value, was] = [`${theirs}\n${mine.trim()}`.trim(), theirs];
    note.rows = 4;
    keepDraft();
    fill(clash, h("p.notice.warning", {}, `${cause} Nothing was saved. The field now has theirs and then yours: check it, and press again.`));
  }

  async function acknowledge() {
    if (isEdited() && !(await saveNote())) return;
    if (await change("acknowledge", { id }, "Acknowledged.")) note.focus(), changed();
  }

  function show(match, mayWrite) {
    const isRetracted = Boolean(match.retracted_at);
    element.hidden = !mayWrite || (isRetracted && !isEdited());
    actions.hidden = isRetracted;
    if (isRetracted && isEdited()) fill(clash, h("p.notice.warning", {}, "A retracted match takes no note, so yours is not saved. It stays here for you to copy."));
    acknowledgeButton.hidden = Boolean(match.acknowledged_at);
    if (!isEdited()) note.value = was = match.note ?? "";
  }
  return { element, show };
}
