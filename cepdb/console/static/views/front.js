// The front page: the rules, the latest matches, the live map and the timeline. All show what the address chooses.

import { badge, fill, h, update } from "../../shared/dom.js";
import { amend, chosen, link, query, subject } from "../address.js";
import { watch } from "../api.js";
import { barTimeline } from "../bars.js";
import { episodeLanes, episodesLayer } from "../episodes.js";
import { finder } from "../finder.js";
import { canonical, colour, count } from "../format.js";
import { matchesLayer, tracksLayer, zonesLayer } from "../layers.js";
import { matchList } from "../matches.js";

const code = (text) => h("code", {}, text);

function nextSteps({ has_events, status }, hasRules) {
  const steps = [
    !hasRules && !has_events && ["To explore real data first, stop this and run ", code("cepdb demo --ui")],
    !hasRules && [h("a", { href: link("edit") }, "Write a rule"), ", or run ", code("cepdb apply RULES.cdl")],
    !has_events && ["Store events with ", code("cepdb load FILE"), " or ", code("cepdb.watch('table')"), ", or try ", code("cepdb simulate")],
    !status.workers && ["No worker is running. Start one with ", code("cepdb worker")],
  ].filter(Boolean);
  return steps.length > 0 && h("div.notice", {}, h("h2", {}, "What to do next"), h("ol", {}, steps.map((step) => h("li", {}, step))));
}

function ruleRow({ name, status, error }, matches) {
  const key = canonical(name);
  const others = () => query().getAll("hide").filter((other) => canonical(other) !== key);
  const onchange = ({ target }) => amend({ hide: target.checked ? others() : [...others(), name] });
  const checked = others().length === query().getAll("hide").length;
  return h(
    "div.rule.line",
    { "data-key": `rule ${key}` },
    h("input", { type: "checkbox", checked, onchange, "aria-label": `Show ${name}`, "data-key": `show ${key}`, style: { "accent-color": colour(name) } }),
    h("a.name", { href: link("rule", name), title: error, "data-key": key }, name),
    badge(status),
    h("b.count", {}, count(matches)),
  );
}

export default function front(page) {
  const { panel, signal } = page;
  document.title = "cepdb";
  const [advice, rules] = [h("div"), h("div", { id: "rules" })];
  let latest, advised, hasEpisodes;
  let [times, lanes] = [[], []];

  // The timeline waits for these counts, so they are asked for first.
  page.follow(showRules, watch("rules", () => ({ chosen: { ...chosen(), without: null } }), showRules, { signal }));
  const cover = barTimeline(page);
  tracksLayer(page, subject, { leading: true });
  matchesLayer(page, chosen);
  zonesLayer(page);
  const refreshEpisodes = episodesLayer(page, () => hasEpisodes && chosen(), (answer) => cover(times, (lanes = episodeLanes(page.map, answer))));
  fill(panel, advice, finder(page), h("div.heading", {}, h("h1", {}, "Rules"), h("span.quiet", {}, "matches")), rules, matchList(page, chosen));

  function showRules(answer = latest) {
    if (!(latest = answer)) return;
    const { rules: defined, counts } = latest;
    const found = new Map(counts.map((row) => [canonical(row.rule), row.matches]));
    const names = new Set(defined.map(({ name }) => canonical(name)));
    const dropped = counts.filter(({ rule }) => !names.has(canonical(rule))).map(({ rule }) => ({ name: rule, status: "dropped" }));
    update(rules, [...defined, ...dropped].map((rule) => ruleRow(rule, found.get(canonical(rule.name)) ?? 0)));
    times = counts.flatMap(({ first, last }) => [Date.parse(first), Date.parse(last)]);
    cover(times, lanes);
    if (!hasEpisodes && (latest.gathers || counts.some(({ reports }) => reports))) (hasEpisodes = true), refreshEpisodes();
    advise();
  }

  function advise() {
    const steps = latest !== undefined && nextSteps(page.health(), latest.rules.length > 0);
    if (steps.textContent !== advised) fill(advice, steps);
    advised = steps.textContent;
  }
  document.addEventListener("health", advise, { signal });
}
