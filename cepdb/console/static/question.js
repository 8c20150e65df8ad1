// Asking before something is overwritten or deleted.

import { button, buttons, fill, h } from "../shared/dom.js";

/** Fills `place` until it is answered. The focus goes to the safe answer. */
export function question(place, text, yes, agreed) {
  const no = button("Cancel", () => fill(place));
  fill(place, h("div.notice.warning", { role: "alertdialog", "aria-label": yes }, text, buttons(button(yes, () => (fill(place), agreed())), no)));
  no.focus();
}
