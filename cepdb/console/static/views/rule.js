// A rule's page: its text and versions, its matches, and its net with the tokens that it holds.

import { badge, button, buttons, dot, fill, folded, h, pairs, quiet, update } from "../../shared/dom.js";
import { label } from "../../shared/map.js";
import { shape } from "../../shared/shapes.js";
import { chosen, link } from "../address.js";
import { explainIn, watch, whenRefused } from "../api.js";
import { countTable } from "../counts.js";
import { episodesLayer } from "../episodes.js";
import { ruleError } from "../failure.js";
import { colour, count, counted, time } from "../format.js";
import { matchesLayer, tracksLayer, zonesLayer } from "../layers.js";
import { matchList } from "../matches.js";
import { makePlacesOpen, netViewer } from "../net.js";

const TOKEN_STYLE = { color: "#ffffff", weight: 1.5, opacity: 0.8, fillOpacity: 0, radius: 8 };

function versionEntry({ version, status, defined_at, source }) {
  const title = h("summary", { "data-key": version }, `Version ${version} `, badge(status), h("time.quiet", {}, ` ${time(defined_at)}`));
  return h("details", { "data-key": `version ${version}` }, title, h("pre.source", {}, source));
}

function about(versions, mayWrite) {
  const [{ name, status, source, error, warnings, version, defined_at }, ...earlier] = versions;
  const isDropped = status === "dropped";
  const action = (label, view) => h("a.button", { href: link(view, name), "data-key": view }, label);
  return [
    h("div.heading", {}, dot(colour(name)), h("h1", {}, name), badge(status)),
    quiet(`Version ${version}, defined ${time(defined_at)}`),
    h("pre.source", {}, source),
    error && ruleError(error),
    warnings.map((warning) => h("p.notice.warning", {}, warning)),
    isDropped && h("p.notice", {}, "This rule was dropped. It finds nothing more, and its matches stay."),
    buttons(action(!mayWrite ? "Try changes" : isDropped ? "Define again" : "Edit", "edit"), !isDropped && action("Why not?", "why")),
    earlier.length > 0 && [h("h2", {}, "Earlier versions"), earlier.map(versionEntry)],
  ];
}

/** Why a rule may have no matches. */
function hints({ error, hidden, warnings }, workers) {
  if (error) return [];
  if (hidden) return ["The rule is HIDDEN, so its matches are not listed: they only feed other rules."];
  const idle = workers ? [] : ["No worker is running. Start one with `cepdb worker`."];
  return [...idle, ...warnings, "A rule sees only the events that are stored after it. To see what it finds among earlier ones, backtest it in the editor."];
}

function tokenEntry({ key, event_id, occurred_at, zone, attrs }) {
  const title = [event_id && `event ${event_id}`, key && `key ${key}`, zone && `in ${zone}`].filter(Boolean).join(" · ");
  return h("div.row", {}, h("p", {}, title), quiet(time(occurred_at)), pairs(attrs));
}

export default function rule(page, name = "") {
  const { panel, dock, signal } = page;
  document.title = `${name} · cepdb`;
  const [text, advice, words, drawer] = [h("div"), h("div", { id: "hints" }), h("p.words"), h("aside.rows", { id: "tokens", hidden: true })];
  const [net, plainWords] = [netViewer(), folded("In plain words", words)];
  const { drawing } = net;
  const ofRule = () => ({ ...chosen(), rule: name });
  const legend = quiet("Open a place to see its tokens. Nodes with a double border are shared with other rules.");
  const counts = h("div", { id: "counts" });
  fill(panel, text, plainWords, counts, matchList(page, ofRule), advice);
  zonesLayer(page);
  tracksLayer(page, null, { leading: true, named: true });
  matchesLayer(page, ofRule);
  const unended = h("p", { id: "open" });
  const toNow = () => h("a", { href: `${link("now")}?${new URLSearchParams({ rule: name })}`, "data-key": "now" }, "Its episodes that are open now");
  episodesLayer(page, ofRule, ({ episodes }) => update(unended, episodes.some(({ phase }) => phase === "open") && toNow()));
  text.after(unended);
  const rings = L.featureGroup().addTo(page.layer);
  let running, tokens, opened, newest;

  function open(place) {
    opened = place;
    const held = tokens.filter((token) => token.place === place);
    for (const node of drawing.querySelectorAll("[data-key]")) node.setAttribute("aria-expanded", node.dataset.key === place);
    drawer.hidden = !place;
    const close = button("Close", () => (open(null), drawing.querySelector(`[data-key="${place}"]`)?.focus()), { "data-key": "close" });
    update(
      drawer,
      h("div.heading", {}, h("h2", {}, counted(held[0]?.held ?? 0, "token")), close),
      held[0]?.kind === "episodes" && quiet("These are the events of each episode's first and latest match, also of those that do not count yet. The place shows the number of episodes that count, as Now does."),
      held[0]?.held > held.length && quiet(`The newest ${count(held.length)}:`),
      held.map(tokenEntry),
    );
    rings.clearLayers();
    for (const { geom, label: holder, event_id } of (place ? held : tokens).filter((token) => token.geom)) {
      shape(page.map, geom, TOKEN_STYLE).bindTooltip(() => label(`Event ${event_id}, held in ${holder}`)).addTo(rings);
    }
  }

  const flash = (node, glow) => node?.animate({ filter: [`drop-shadow(0 0 9px ${glow}) brightness(1.8)`, "none"] }, 1200);
  const newestIn = (list) => new Map(list.toReversed().map((token) => [token.place, `${token.event_id} ${token.held}`]));

  function showNet(answer) {
    const figure = net.show(answer.svg, (drawn) => makePlacesOpen(drawn, open));
    fill(words, answer.words.join("\n"));
    update(counts, countTable(answer.counts));
    const [before, now] = [tokens && newestIn(tokens), newestIn(answer.tokens)];
    for (const [place, state] of now) if (before && before.get(place) !== state) flash(figure.getElementById(`place-${place}`), "#ffffff");
    tokens = answer.tokens;
    open(opened);
  }

  /** A new match means that the net fired. */
  function showFiring({ matches }) {
    const id = matches[0]?.id ?? 0;
    if (id > newest) flash(drawing, colour(name));
    if (newest !== (newest = id)) id ? fill(advice) : refreshHints();
  }

  function showVersions(versions) {
    update(text, about(versions, page.health().may_write));
    running = versions[0].status !== "dropped" && (versions.find(({ status }) => status === "active" || status === "paused") ?? versions[0]);
    plainWords.hidden = !running;
    if (!running) fill(dock), fill(advice), fill(counts), rings.clearLayers();
    else if (!drawing.isConnected) fill(dock, net.heading, legend, drawing, drawer);
    refreshNet();
    refreshHints();
  }

  const showHints = (answer, { workers }) => newest || fill(advice, hints(answer, workers).map((hint) => h("p.notice", {}, hint)));
  const refreshNet = watch("net", () => running && { name: running.name }, showNet, { signal, every: 2000, failed: explainIn(drawing) });
  const refreshHints = watch("check", () => running && newest === 0 && { name, cdl: running.source, workers: page.health().status.workers }, showHints, { signal, every: 5000 });
  watch("versions", () => ({ name }), showVersions, { signal, failed: whenRefused((cause) => page.refuse("No such rule", cause)) });
  watch("matches", () => ({ chosen: { rule: name } }), showFiring, { signal });
}
