// A live list of matches, a page at a time.

import { watch } from "./api.js";
import { badge, button, fill, h, quiet } from "./dom.js";
import { colour, link, summary, time } from "./format.js";

export const dot = (rule) => h("span.dot", { style: { background: colour(rule) } });

export function matchRow(match) {
  const state = match.retracted_at ? "retracted" : match.acknowledged_at && "acknowledged";
  return h(
    "a.row",
    { href: link("match", match.id), "data-key": match.id },
    h("span.line", {}, dot(match.rule), h("span.name", {}, match.rule), h("time.quiet", {}, time(match.ended_at))),
    h("span.line", {}, h("span.name.quiet", {}, summary(match.attrs)), state && badge(state)),
  );
}

const KINDS = { All: {}, Unacknowledged: { acknowledged: false }, Retracted: { retracted: true } };

/** `chosen()` is the view's filter. `kind()` is what the list's own menu adds, and `changed` is told when it does. */
export function matchList({ signal }, chosen, changed) {
  const rows = h("div.rows", { id: "matches" });
  const menu = h("select", { "aria-label": "Which matches", onchange: () => (restart(), changed()) });
  fill(menu, Object.keys(KINDS).map((name) => h("option", {}, name)));
  const kind = () => KINDS[menu.value];
  const starts = [];

  function show({ matches, more }) {
    const turn = (label, step) => button(label, () => (step(), refresh()), { "data-key": label });
    fill(
      rows,
      matches.length ? matches.map(matchRow) : quiet("No matches."),
      h("p.buttons", {}, starts.length > 0 && turn("Newer", () => starts.pop()), more && turn("Older", () => starts.push(matches.at(-1).id))),
    );
  }
  const refresh = watch("matches", () => ({ chosen: { ...chosen(), ...kind() }, before: starts.at(-1) }), show, { signal });
  function restart() {
    starts.length = 0;
    refresh();
  }
  return { element: [h("div.heading", {}, h("h2", {}, "Latest matches"), menu), rows], kind, restart };
}
