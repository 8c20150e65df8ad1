// Why a rule did or did not fire for one key, as a timeline with a lane for each kind of step.

import { ask } from "../api.js";
import { badge, field, fill, form, h, quiet } from "../dom.js";
import { count, entered, link, time } from "../format.js";
import { matchesLayer, tracksLayer, zonesLayer } from "../layers.js";

function lanes(steps, entries) {
  const moments = steps.map(({ at }) => Date.parse(at));
  const [first, last] = [Math.min(...moments), Math.max(...moments)];
  const mark = (step, i) =>
    h("button.mark", {
      "data-status": step.what,
      title: `${time(step.at)} ${step.text}`,
      tabindex: -1, // The list says the same, and is the way by keyboard.
      style: { left: `${last > first ? (100 * (moments[i] - first)) / (last - first) : 50}%` },
      onclick: () => entries[i].focus(),
    });
  const lane = (what) => [badge(what), h("div.lane", {}, steps.map((step, i) => step.what === what && mark(step, i)))];
  const axis = h("div.axis.quiet", {}, h("span", {}, time(first)), h("span", {}, time(last)));
  return h("div.lanes", {}, [...new Set(steps.map(({ what }) => what))].map(lane), h("span"), axis);
}

export default function why(page, name) {
  const { panel, dock, signal } = page;
  document.title = `Why not? ${name} · cepdb`;
  const key = h("input", { placeholder: "The value of PER. Empty if the rule has none." });
  const [start, end] = [0, 1].map(() => h("input", { type: "datetime-local", step: 1 }));
  const answer = h("div.rows", { id: "steps", "aria-live": "polite" });
  const times = h("div.halves", {}, field("From (UTC)", start), field("To (UTC)", end));
  fill(
    panel,
    h("h1", {}, "Why not?"),
    quiet("What ", h("a", { href: link("rule", name) }, name), " did with the events of one key."),
    form(explain, field("Key", key), times, h("p.buttons", {}, h("button.primary", {}, "Explain"))),
    answer,
  );
  key.focus();
  zonesLayer(page);
  tracksLayer(page);
  matchesLayer(page, () => ({ rule: name }));

  async function explain() {
    fill(answer, quiet("Replaying…"));
    fill(dock);
    try {
      const { steps, total } = await ask("why", { name, key: key.value, start: entered(start), end: entered(end) }, signal);
      const entry = ({ at, what, text }) => h("div.row", { tabindex: -1 }, h("span.line", {}, h("time.name.quiet", {}, time(at)), badge(what)), h("p", {}, text));
      const entries = steps.map(entry);
      fill(answer, total > steps.length && quiet(`The last ${count(steps.length)} of ${count(total)} steps.`), total ? entries : quiet("The rule saw no event with this key in this period."));
      if (total) fill(dock, h("div.heading", {}, h("h2", {}, "Timeline")), lanes(steps, entries));
    } catch (error) {
      fill(answer, h("p.notice.bad", {}, error.message));
    }
  }
}
