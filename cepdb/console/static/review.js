// The form for a match's note, and for acknowledging it.

import { button, buttons, field, fill, form, h } from "../shared/dom.js";
import { ask, change } from "./api.js";

/** `show` takes the match as it is stored, and `changed` is called after a change. */
export function reviewForm(id, changed) {
  const [note, clash] = [h("textarea", { rows: 2 }), h("div", { role: "alert" })];
  const acknowledgeButton = button("Acknowledge", acknowledge, { class: "primary" });
  const element = form(async () => (await saveNote()) && changed(), field("Note", note), clash, buttons(acknowledgeButton, h("button", {}, "Save note")));
  /** The stored note that the field's text began as. */
  let was = "";
  const isEdited = () => note.value !== was.replace(/\r\n?/g, "\n");

  async function saveNote() {
    const text = note.value;
    if (!(await change("note", { id, text, was }, "Note saved.", keepBoth))) return false;
    was = text;
    fill(clash);
    return true;
  }

  async function keepBoth(cause) {
    const theirs = (await ask("match", { id })).match.note ?? "";
    const mine = note.value.startsWith(was) ? note.value.slice(was.length) : note.value;
    [note.value, was] = [`${theirs}\n${mine.trim()}`.trim(), theirs];
    note.rows = 4;
    fill(clash, h("p.notice.warning", {}, `${cause} Nothing was saved. The field now has theirs and then yours: check it, and press again.`));
  }

  async function acknowledge() {
    if (isEdited() && !(await saveNote())) return;
    if (await change("acknowledge", { id }, "Acknowledged.")) note.focus(), changed();
  }

  function show(match) {
    acknowledgeButton.hidden = Boolean(match.acknowledged_at);
    if (!isEdited()) note.value = was = match.note ?? "";
  }
  return { element, show };
}
