// Starts the page: the health bar, the map, and the view that the address names.

import { fill, h, update } from "../shared/dom.js";
import { addButton, boundsOf, createMap, keepFramed } from "../shared/map.js";
import { chosen, pageEdge, path } from "./address.js";
import { Outage, ask, watch } from "./api.js";
import { addBasemap } from "./basemap.js";
import { turnPage } from "./bookmarks.js";
import { count, duration, orderRules } from "./format.js";
import { toast } from "./toast.js";
import front from "./views/front.js";
import plain from "./views/plain.js";

/** Each is fetched when it is first needed, so that the front page starts sooner. */
const VIEWS = ["edit", "health", "match", "now", "rule", "story", "why", "zone"];
const RULE_ORDER_EVERY = 5000;
const byId = (id) => document.getElementById(id);

let latest, map, shown, starting;

/**
 * A view gets empty elements and an empty layer to fill, and a signal that aborts when it is left. If it has passed a
 * function to `follow`, that is called when only the address's query changes. `refuse` puts a plain page in its place,
 * `need` asks a question and refuses if that fails, and `reopen` starts the view afresh.
 */
function open(name, view, ...parts) {
  const isFirst = !shown;
  shown?.leaving.abort();
  const { leaving, followers } = (shown = { path: path(), leaving: new AbortController(), followers: [] });
  const { signal } = leaving;
  const [panel, dock, layer] = [byId("panel"), byId("dock"), L.featureGroup().addTo(map)];
  signal.addEventListener("abort", () => (layer.remove(), map.closePopup()));
  fill(panel);
  fill(dock);
  document.body.dataset.view = name;
  const refuse = (title, cause) => signal.aborted || open("plain", plain, title, cause);
  const reopen = () => signal.aborted || open(name, view, ...parts);
  const failed = (title, error) => (error instanceof Outage ? signal.aborted || awaitServer(error.message, () => open(name, view, ...parts)) : refuse(title, error.message));
  const need = (title, ...question) => ask(...question, signal).catch((error) => failed(title, error));
  const follow = (...more) => followers.push(...more);
  view({ panel, dock, map, layer, signal, follow, refuse, need, reopen, health: () => latest }, ...parts);
  map.invalidateSize();
  panel.scrollTop = 0;
  if (!isFirst && !panel.contains(document.activeElement)) panel.focus();
}

function awaitServer(cause, resume) {
  open("plain", plain, "No answer", `${cause} This page opens when it is back.`);
  document.addEventListener("health", resume, { signal: shown.leaving.signal });
}

async function route() {
  const { hash } = location;
  let name, parts;
  turnPage(byId("panel"));
  try {
    [name = "", ...parts] = path().split("/").slice(1).map(decodeURIComponent);
    if (name && !VIEWS.includes(name)) throw new Error(`The console has no page named "${name}".`);
    chosen();
    pageEdge();
  } catch (error) {
    return open("plain", plain, "No such page", error instanceof URIError ? "The address is cut short or misspelt." : error.message);
  }
  if (shown?.path === path() && shown.followers.length && !shown.leaving.signal.aborted) return shown.followers.forEach((follow) => follow());
  if (!name) return open("front", front);
  shown?.leaving.abort();
  const module = await import(`./views/${name}.js`).catch((error) => error);
  if (hash !== location.hash) return;
  if (module.default) open(name, module.default, ...parts);
  // The browser remembers that a module could not be fetched, until the page is loaded again.
  else if (module instanceof TypeError) awaitServer("The console's server is not answering.", () => location.reload());
  else open("plain", plain, "This page cannot be shown", module.message);
}

const isPlace = (layer) => layer.options.renderer?.options.pane !== "world" && Boolean(layer.getLatLng || layer.getLatLngs?.().flat(Infinity).length);

/** Data with no places gets no map, until a view draws something on it. The corners of an unsaved zone do not count. */
function hideMapUntilUsed() {
  function reveal({ layer }) {
    if (document.body.dataset.view === "zone" || !isPlace(layer)) return;
    map.off("layeradd", reveal);
    document.body.classList.remove("placeless");
    map.invalidateSize();
  }
  document.body.classList.add("placeless");
  map.on("layeradd", reveal);
}

async function start() {
  const [extent, names] = await Promise.all([ask("extent"), ask("rule_order")]);
  orderRules(names);
  setTimeout(watch, RULE_ORDER_EVERY, "rule_order", () => ({}), orderRules, { every: RULE_ORDER_EVERY });
  map = createMap(byId("map"), latest.plane);
  if (!extent) hideMapUntilUsed();
  const fit = (box) => box && keepFramed(map, boundsOf(box), 20);
  addButton(map, "Fit", "Show the newest events and matches", () => ask("extent").then(fit, (error) => toast(error.message, true)));
  addEventListener("hashchange", route);
  await route();
  fit(extent);
  if (!latest.plane) addBasemap(map);
}

function showHealth(answer) {
  if (map && answer.plane !== latest.plane) location.reload();
  latest = answer;
  const { status } = answer;
  const figure = (label, value, isBad) => h(isBad ? "span.bad" : "span", {}, `${label} `, h("b", {}, value));
  update(
    byId("health"),
    !answer.may_write && h("span.badge", {}, "read-only"),
    status.stalled && h("b.bad", {}, "Stalled"),
    figure("Workers", count(status.workers), !status.workers),
    figure("Backlog", count(status.backlog)),
    figure("Lag", duration(status.lag), status.lag > 60),
    figure("Failed rules", count(status.failed_rules), status.failed_rules),
    figure("Failed calls", count(answer.failing_calls), answer.failing_calls),
    status.set_aside > 0 && figure("Set aside", count(status.set_aside), true),
    status.warnings.length > 0 && figure("Warnings", count(status.warnings.length)),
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
