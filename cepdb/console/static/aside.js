// What detection went on without, with buttons to try it again or to give it up.

import { button, buttons, h, quiet, update } from "../shared/dom.js";
import { link } from "./address.js";
import { change, watch } from "./api.js";
import { count, counted, time } from "./format.js";
import { question } from "./question.js";

const LOSSES = { event: "The event is deleted.", match: "The match is never reported.", rule: "The rule stays stopped, and does not catch up." };

function title({ kind, rule, event_ids: ids }) {
  const named = rule && h("a", { href: link("rule", rule) }, rule);
  if (kind === "rule") return ["Rule ", named];
  if (kind === "event") return [`Event ${ids[0]}`, rule && [", in ", named]];
  return ["A match of ", named, ids.length > 0 && `, with ${ids.length > 1 ? "events" : "event"} ${ids.join(", ")}`];
}

export function asideList({ signal, health }) {
  const [asking, rows] = [h("div"), h("div.rows", { id: "aside" })];
  const outcome = (tried) => {
    if (!tried) return "Nothing can be tried again: the rules have been changed or dropped since.";
    return `${health().status.workers ? "A worker" : "The next worker to start"} will try ${counted(tried, "thing")} again. What still fails comes back here.`;
  };
  const retry = async (id) => (await change("retry_set_aside", { id }, outcome), refresh());
  const discard = async (id) => (await change("discard_set_aside", { id }, "Discarded."), refresh());

  function show({ things, total, may_retry, may_discard }) {
    const confirm = (thing) => question(asking, [h("p", {}, title(thing)), h("p", {}, `${LOSSES[thing.kind]} This cannot be undone.`)], "Discard it", () => discard(thing.id));
    const row = (thing) =>
      h(
        "div.row",
        { "data-key": `aside ${thing.id}` },
        h("span.line", {}, h("span.name", {}, title(thing)), h("time.quiet", {}, time(thing.set_aside_at))),
        h("p.bad", {}, thing.error),
        buttons(may_retry && button("Retry", () => retry(thing.id), { "data-key": `retry ${thing.id}` }), may_discard && button("Discard", () => confirm(thing), { "data-key": `discard ${thing.id}` })),
      );
    const all = may_retry && total > 1 && buttons(button(`Retry all ${count(total)}`, () => retry(null), { "data-key": "all" }));
    update(rows, all, total > things.length && quiet(`${count(things.length)} of ${count(total)} are listed.`), things.length ? things.map(row) : quiet("Nothing."));
  }
  const refresh = watch("set_aside", () => ({}), show, { signal });
  return [h("h2", {}, "Set aside"), asking, rows];
}
