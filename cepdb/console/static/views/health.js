// What needs attention: the shards, failed rules, rules' warnings and failed calls.

import { badge, fill, h, pairs, quiet } from "../../shared/dom.js";
import { link } from "../address.js";
import { watch } from "../api.js";
import { callRow } from "../calls.js";
import { count, counted, duration, time } from "../format.js";
import { tracksLayer, zonesLayer } from "../layers.js";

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
  const [rules, calls, warned] = ["failed", "calls", "warnings"].map((id) => h("div.rows", { id }));
  fill(panel, h("h1", {}, "Health"), figures, h("h2", {}, "Failed rules"), rules, h("h2", {}, "Failed calls"), calls, h("h2", {}, "Rules with warnings"), warned);
  zonesLayer(page);
  tracksLayer(page);

  function showFigures() {
    const { status, shards } = page.health();
    const clock = status.clock ? `${time(status.clock)} UTC` : "not started";
    fill(
      figures,
      pairs([["Clock", clock], ["Late events", count(status.late_events)], ["Bad rows", count(status.bad_rows)]]),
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
    fill(rules, list(troubled.filter(({ status }) => status === "failed"), ({ error }) => h("pre.bad.wide", {}, error)));
    fill(warned, list(troubled.filter(({ warnings }) => warnings.length), ({ warnings }) => warnings.map((text) => h("p.notice.warning", {}, text))));
  }
  watch("troubled_rules", () => ({}), showRules, { signal });

  function showCalls(failed) {
    const toMatch = ({ composite_id: id }) => h("a", { href: link("match", id) }, `match ${id}`);
    const row = (call) => callRow(call, page.health().may_write, refresh, " · ", toMatch(call));
    fill(calls, failed.length ? failed.map(row) : quiet("None."));
  }
  const refresh = watch("failed_calls", () => ({ retrying: true }), showCalls, { signal });
}
