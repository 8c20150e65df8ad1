// Lists of matches, a page at a time and the latest first.

import { badge, button, buttons, dot, fill, h, quiet, update } from "../shared/dom.js";
import { KINDS, amend, link, pageEdge, query, turnTo } from "./address.js";
import { watch } from "./api.js";
import { colour, summary, time } from "./format.js";

function matchRow(match) {
  const state = match.retracted_at ? "retracted" : match.acknowledged_at && "acknowledged";
  return h(
    "a.row",
    { href: link("match", match.id), "data-key": match.id },
    h("span.line", {}, dot(colour(match.rule)), h("span.name", {}, match.rule, match.phase && [" ", badge(match.phase)]), h("time.quiet", {}, time(match.ended_at))),
    h("span.line", {}, h("span.name.quiet", {}, summary(match.attrs)), match.revised_at && badge("revised"), state && badge(state)),
  );
}

/** The rows of an answer of `latest`, and buttons that call `turn` with where another page begins. */
export function matchPage({ matches, older, newer }, isFirst, turn) {
  const step = (label, edge) => button(label, () => turn(edge), { "data-key": label });
  return [matches.length ? matches.map(matchRow) : quiet("No matches."), buttons(!isFirst && step("Newer", newer), older && step("Older", older))];
}

/** A live list of what `chosen()` gives, at the address's page. */
export function matchList({ signal, follow }, chosen) {
  const rows = h("div.rows", { id: "matches" });
  const menu = h("select", { "aria-label": "Which matches", onchange: () => amend({ show: menu.selectedIndex ? menu.value : null }) });
  fill(menu, Object.keys(KINDS).map((value) => h("option", { value }, value[0].toUpperCase() + value.slice(1))));
  const heading = h("div.heading", {}, h("h2", {}, "Latest matches"), menu);
  const turn = (edge) => (turnTo(edge), heading.scrollIntoView({ block: "nearest" }));
  const show = (answer, { before }) => update(rows, matchPage(answer, !before, turn));
  const showKind = () => (menu.value = query().get("show") ?? "all");
  showKind();
  follow(showKind, watch("latest", () => ({ chosen: chosen(), before: pageEdge() }), show, { signal }));
  return [heading, rows];
}
