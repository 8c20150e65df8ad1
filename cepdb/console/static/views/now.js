// Who is where now: the open episodes, by rule and zone.

import { dot, fill, h, quiet, update } from "../../shared/dom.js";
import { amend, query, subject } from "../address.js";
import { watch } from "../api.js";
import { episodeLanes, episodeMap, openRows } from "../episodes.js";
import { finder } from "../finder.js";
import { canonical, colour, count, time } from "../format.js";
import { laneTimeline } from "../lanes.js";
import { frameForNow, zonesLayer } from "../layers.js";

const chosen = () => ({ rule: query().get("rule"), zone: query().get("zone"), ...subject() });

/** Pressed, it narrows the list to a rule or to one of its zones. Pressed again, it lets go. */
function choice(rule, zone, episodes) {
  const isChosen = canonical(chosen().rule ?? "") === canonical(rule) && chosen().zone === zone;
  const attributes = { type: "button", "aria-pressed": String(isChosen), "data-key": JSON.stringify([rule, zone]) };
  const onclick = () => amend(isChosen ? { rule: null, zone: null } : { rule, zone });
  return h(zone === null ? "button.choice" : "button.choice.zone", { ...attributes, onclick }, zone === null && dot(colour(rule)), h("span.name", {}, zone ?? rule), h("b", {}, count(episodes)));
}

function ruleChoices(rule, zones, asked) {
  const named = zones.filter(({ zone }) => zone !== null);
  const elsewhere = (zones[0]?.of_rule ?? 0) - named.reduce((sum, { episodes }) => sum + episodes, 0);
  // A zone that has emptied stays while it is chosen, so that it can be let go.
  const isLeft = asked.zone !== null && canonical(asked.rule ?? "") === canonical(rule) && !named.some(({ zone }) => zone === asked.zone);
  return [
    choice(rule, null, zones[0]?.of_rule ?? 0),
    named.map(({ zone, episodes }) => choice(rule, zone, episodes)),
    isLeft && choice(rule, asked.zone, asked.listed),
    named.length > 0 && elsewhere > 0 && quiet(`${count(elsewhere)} more in other zones, or in none.`),
  ];
}

export default function now(page) {
  const { panel, map, signal } = page;
  document.title = "Now · cepdb";
  const [clock, choices, heading, rows] = [h("span.quiet"), h("div", { id: "choices" }), h("h2"), h("div.rows", { id: "open" })];
  const [showLanes, draw] = [laneTimeline(page), episodeMap(page)];
  let framed;
  zonesLayer(page);
  fill(panel, finder(page), h("div.heading", {}, h("h1", {}, "Open episodes"), clock), choices, heading, rows);

  function show(answer, { chosen: asked }) {
    const { episodes, more, zones, rules } = answer;
    const byRule = Map.groupBy(zones, ({ rule }) => rule);
    const names = [...new Set([...rules, ...byRule.keys()])].sort();
    const manual = h("a", { href: "manual/episodes.md", target: "_blank" }, "EPISODE");
    const none = h("p.notice", {}, "No rule gathers its matches into stays, trips or alarms. Those of a rule with ", manual, " are listed here while they last.");
    update(choices, names.length ? names.map((rule) => ruleChoices(rule, byRule.get(rule) ?? [], { ...asked, listed: episodes.length })) : none);
    fill(heading, names.length > 0 && (more ? `The ${count(episodes.length)} that began last` : "The newest first"));
    update(rows, episodes.length ? openRows(episodes) : names.length > 0 && quiet(asked.until ? "None that is open had begun by the end of this period." : "None is open."));
    showLanes(episodeLanes(map, answer), `${count(episodes.length)}${more ? " of those" : ""} open`);
    const bounds = draw(episodes).getBounds();
    if (bounds.isValid() && framed !== (framed = JSON.stringify(asked))) frameForNow(page, bounds, 40);
  }
  page.follow(() => map.closePopup(), watch("now", () => ({ chosen: chosen() }), show, { signal, every: 2000 }));

  const showClock = ({ status } = page.health()) => fill(clock, status.clock && `at ${time(status.clock)}`);
  showClock();
  document.addEventListener("health", () => showClock(), { signal });
}
