// Starts the page: the health bar, the map, and the view that the address names.

import { ask, watch } from "./api.js";
import { fill, h } from "./dom.js";
import { colour, count, duration } from "./format.js";
import { boundsOf, createMap, frame } from "./map.js";
import editor from "./views/editor.js";
import front from "./views/front.js";
import health from "./views/health.js";
import match from "./views/match.js";
import rule from "./views/rule.js";
import why from "./views/why.js";
import zone from "./views/zone.js";

const VIEWS = new Map(Object.entries({ edit: editor, health, match, rule, why, zone }));
const byId = (id) => document.getElementById(id);

let latest, map, leaving, starting;

/** A view gets empty elements and an empty layer to fill, and a signal that aborts when it is left. */
function route() {
  const [name, ...parts] = location.hash.split("/").slice(1);
  const isFirst = !leaving;
  leaving?.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [panel, dock, layer] = [byId("panel"), byId("dock"), L.featureGroup().addTo(map)];
  signal.addEventListener("abort", () => (layer.remove(), map.closePopup()));
  fill(panel);
  fill(dock);
  document.body.dataset.view = VIEWS.has(name) ? name : "front";
  const page = { panel, dock, map, layer, signal, health: () => latest };
  (VIEWS.get(name) ?? front)(page, ...parts.map(decodeURIComponent));
  map.invalidateSize();
  panel.scrollTop = 0;
  if (!isFirst && !panel.contains(document.activeElement)) panel.focus();
}

async function start() {
  const [extent, names] = await Promise.all([ask("extent"), ask("rule_names")]);
  names.forEach(colour);
  map = createMap(byId("map"), latest.plane);
  addEventListener("hashchange", route);
  route();
  if (extent) frame(map, boundsOf(extent), 12);
}

function showHealth(answer) {
  if (map && answer.plane !== latest.plane) location.reload();
  latest = answer;
  const { status } = answer;
  const figure = (label, value, isBad) => h(isBad ? "span.bad" : "span", {}, `${label} `, h("b", {}, value));
  fill(
    byId("health"),
    !answer.may_write && h("span.badge", {}, "read-only"),
    figure("Workers", count(status.workers), !status.workers),
    figure("Backlog", count(status.backlog)),
    figure("Lag", duration(status.lag), status.lag > 60),
    figure("Failed rules", count(status.failed_rules), status.failed_rules),
    figure("Failed calls", count(status.failed_calls), status.failed_calls),
  );
  byId("draw").hidden = !answer.may_write;
  byId("outage").hidden = true;
  document.dispatchEvent(new Event("health"));
  starting ??= start().catch((error) => (showOutage(error), setTimeout(() => location.reload(), 3000)));
}

function showOutage(error) {
  byId("outage").textContent = `${error.message} What you see may be old. Trying again…`;
  byId("outage").hidden = false;
}

watch("health", () => ({}), showHealth, { every: 1000, restFactor: 1, patience: 10000, failed: showOutage });
