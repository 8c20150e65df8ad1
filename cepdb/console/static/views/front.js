// The front page: the rules, the latest matches, the live map and the timeline.

import { watch } from "../api.js";
import { badge, fill, h } from "../dom.js";
import { canonical, colour, count, link } from "../format.js";
import { matchesLayer, tracksLayer, zonesLayer } from "../layers.js";
import { matchList } from "../matches.js";
import { timeline } from "../timeline.js";

const hidden = new Set();

function nextSteps({ has_events, status }, hasRules) {
  const steps = [
    !hasRules && h("li", {}, h("a", { href: link("edit") }, "Write a rule"), ", or run ", h("code", {}, "cepdb apply RULES.cdl")),
    !has_events && h("li", {}, "Store events with ", h("code", {}, "cepdb load FILE"), " or ", h("code", {}, "cepdb.watch('table')"), ", or try ", h("code", {}, "cepdb simulate")),
    !status.workers && h("li", {}, "No worker is running. Start one with ", h("code", {}, "cepdb worker")),
  ].filter(Boolean);
  return steps.length > 0 && h("div.notice", {}, h("h2", {}, "What to do next"), h("ol", {}, steps));
}

export default function front(page) {
  const { panel, signal } = page;
  document.title = "cepdb";
  const [advice, rules] = [h("div"), h("div", { id: "rules" })];
  const byRule = () => ({ without: [...hidden] });
  const chosen = () => ({ ...byRule(), ...times.period() });
  let hasRules, advised;

  const times = timeline(page, byRule, () => (refilter(), refreshTracks()));
  const list = matchList(page, chosen, () => refreshMatches());
  zonesLayer(page);
  const refreshTracks = tracksLayer(page, times.period);
  const refreshMatches = matchesLayer(page, () => ({ ...chosen(), ...list.kind() }));
  const refilter = () => (list.restart(), refreshMatches());
  fill(panel, advice, h("div.heading", {}, h("h1", {}, "Rules"), h("span.quiet", {}, "matches")), rules, list.element);

  function ruleRow({ name, status, error }, matches) {
    const key = canonical(name);
    const onchange = () => (hidden.delete(key) || hidden.add(key), refilter(), times.refresh());
    const shown = { type: "checkbox", checked: !hidden.has(key), "aria-label": `Show ${name}`, "data-key": `show ${key}` };
    return h(
      "div.rule.line",
      {},
      h("input", { ...shown, onchange, style: { "accent-color": colour(name) } }),
      h("a.name", { href: link("rule", name), title: error ?? name, "data-key": key }, name),
      badge(status),
      h("b.count", {}, count(matches)),
    );
  }

  function showRules({ rules: defined, counts }) {
    const found = new Map(counts.map((row) => [canonical(row.rule), row.matches]));
    const names = new Set(defined.map(({ name }) => canonical(name)));
    const dropped = counts.filter(({ rule }) => !names.has(canonical(rule))).map(({ rule }) => ({ name: rule, status: "dropped" }));
    fill(rules, [...defined, ...dropped].map((rule) => ruleRow(rule, found.get(canonical(rule.name)) ?? 0)));
    const ends = counts.flatMap(({ first, last }) => [Date.parse(first), Date.parse(last)]);
    if (ends.length) times.cover(Math.min(...ends), Math.max(...ends));
    hasRules = defined.length > 0;
    advise();
  }

  function advise() {
    const steps = hasRules !== undefined && nextSteps(page.health(), hasRules);
    if (steps.textContent !== advised) fill(advice, steps);
    advised = steps.textContent;
  }

  watch("rules", () => ({}), showRules, { signal });
  document.addEventListener("health", advise, { signal });
}
