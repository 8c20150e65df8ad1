// What needs attention: the shards, failed rules and calls, what was set aside, and warnings.

import { badge, button, buttons, fill, h, pairs, quiet, update } from "../../shared/dom.js";
import { link } from "../address.js";
import { change, watch } from "../api.js";
import { asideList } from "../aside.js";
import { callRow } from "../calls.js";
import { ruleError } from "../failure.js";
import { count, counted, duration, time } from "../format.js";
import { tracksLayer, zonesLayer } from "../layers.js";

const warning = (text) => h("p.notice.warning", {}, text);

function shardRow({ shard, owner, backlog, lag, repairing }) {
  return h(
    "div.row",
    {},
    h("span.line", {}, h("b.name", {}, `Shard ${shard}`), repairing && badge("repairing"), `lag ${duration(lag)}`),
    h(owner ? "p.quiet" : "p.bad", {}, `${owner ?? "No owner"} · ${counted(backlog, "event")} behind`),
  );
}

export default function health(page) {
  const { panel, signal } = page;
  document.title = "Health · cepdb";
  const figures = h("div", { id: "shards" });
  const [rules, calls, warned, others] = ["failed", "calls", "warnings", "others"].map((id) => h("div.rows", { id }));
  const part = (title, list) => [h("h2", {}, title), list];
  fill(panel, h("h1", {}, "Health"), figures, part("Failed rules", rules), part("Failed calls", calls), asideList(page), part("Rules with warnings", warned), part("Other warnings", others));
  zonesLayer(page);
  tracksLayer(page);

  function showFigures() {
    const { status, shards } = page.health();
    const clock = status.clock ? `${time(status.clock)} UTC` : "not started";
    update(
      figures,
      status.stalled && h("p.notice.bad", {}, `Detection is stalled: ${status.stalled}`),
      pairs([["Clock", clock], ["Late events", count(status.late_events)], ["Too late to repair", count(status.passed_over_events)], ["Bad rows", count(status.bad_rows)]]),
      h("h2", {}, "Shards"),
      h("div.rows", {}, shards.length ? shards.map(shardRow) : quiet("No worker has run yet.")),
    );
  }
  showFigures();
  document.addEventListener("health", showFigures, { signal });

  function showRules(troubled) {
    const list = (among, describe) => {
      const row = (rule) => h("div.row", {}, h("a", { href: link("rule", rule.name) }, rule.name), describe(rule));
      return among.length ? among.map(row) : quiet("None.");
    };
    update(rules, list(troubled.filter(({ status }) => status === "failed"), ({ error }) => ruleError(error)));
    update(warned, list(troubled.filter(({ warnings }) => warnings.length), ({ warnings }) => warnings.map(warning)));
  }
  watch("troubled_rules", () => ({}), showRules, { signal });
  watch("warnings", () => ({}), (texts) => update(others, texts.length ? texts.map(warning) : quiet("None.")), { signal });

  const retryAll = async () => (await change("retry_all", {}, (n) => `${counted(n, "call is", "calls are")} due again.`)) && refresh();

  function showCalls(failed, { total }) {
    const toMatch = ({ composite_id: id }) => h("a", { href: link("match", id) }, `match ${id}`);
    const row = (call) => callRow(call, page.health().may_write, refresh, " · ", toMatch(call));
    const all = page.health().may_write && total > 1 && buttons(button(`Retry all ${count(total)}`, retryAll, { "data-key": "all calls" }));
    update(calls, all, total > failed.length && quiet(`The newest ${count(failed.length)} of ${count(total)} are listed.`), failed.length ? failed.map(row) : quiet("None."));
  }
  const refresh = watch("failed_calls", () => ({ retrying: true, total: page.health().failing_calls }), showCalls, { signal });
}
