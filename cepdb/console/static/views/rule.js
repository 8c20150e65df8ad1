// A rule's page: its text and versions, its matches, and its net with the tokens that it holds.

import { explainIn, watch } from "../api.js";
import { badge, button, fill, h, pairs, quiet } from "../dom.js";
import { colour, count, counted, link, time } from "../format.js";
import { matchesLayer, shape, tracksLayer, zonesLayer } from "../layers.js";
import { label } from "../map.js";
import { dot, matchList } from "../matches.js";
import { makePlacesOpen, netFigure } from "../net.js";

const TOKEN_STYLE = { color: "#ffffff", weight: 1.5, opacity: 0.8, fillOpacity: 0 };

function versionEntry({ version, status, defined_at, source }) {
  const title = h("summary", { "data-key": version }, `Version ${version} `, badge(status), h("time.quiet", {}, ` ${time(defined_at)}`));
  return h("details", {}, title, h("pre.source", {}, source));
}

function about(versions, mayWrite) {
  const [{ name, status, source, error, warnings, version, defined_at }, ...earlier] = versions;
  const action = (label, view) => h("a.button", { href: link(view, name), "data-key": view }, label);
  return [
    h("div.heading", {}, dot(name), h("h1", {}, name), badge(status)),
    quiet(`Version ${version}, defined ${time(defined_at)}`),
    h("pre.source", {}, source),
    error && h("pre.notice.bad.wide", {}, error),
    warnings.map((warning) => h("p.notice.warning", {}, warning)),
    h("p.buttons", {}, action(mayWrite ? "Edit" : "Try changes", "edit"), action("Why not?", "why")),
    earlier.length > 0 && [h("h2", {}, "Earlier versions"), earlier.map(versionEntry)],
  ];
}

function tokenEntry({ key, event_id, occurred_at, zone, attrs }) {
  const title = [event_id && `event ${event_id}`, key && `key ${key}`, zone && `in ${zone}`].filter(Boolean).join(" · ");
  return h("div.row", {}, h("p", {}, title), quiet(time(occurred_at)), pairs(attrs));
}

export default function rule(page, name) {
  const { panel, dock, signal } = page;
  document.title = `${name} · cepdb`;
  const [text, words, drawing, drawer] = [h("div"), h("p.words"), h("div.drawing"), h("aside.rows", { id: "tokens", hidden: true })];
  const list = matchList(page, () => ({ rule: name }), () => refreshMatches());
  const legend = quiet("Open a place to see its tokens. Nodes with a double border are shared with other rules.");
  fill(panel, text, h("details", {}, h("summary", {}, "In plain words"), words), list.element);
  fill(dock, h("div.heading", {}, h("h2", {}, "Net")), legend, drawing, drawer);
  zonesLayer(page);
  tracksLayer(page, undefined, { named: true });
  const refreshMatches = matchesLayer(page, () => ({ rule: name, ...list.kind() }));
  const rings = L.featureGroup().addTo(page.layer);
  let spelled, tokens, opened, newest;

  function open(place) {
    opened = place;
    const held = tokens.filter((token) => token.place === place);
    for (const node of drawing.querySelectorAll("[data-key]")) node.setAttribute("aria-expanded", node.dataset.key === place);
    drawer.hidden = !place;
    const close = button("Close", () => (open(null), drawing.querySelector(`[data-key="${place}"]`)?.focus()), { "data-key": "close" });
    fill(
      drawer,
      h("div.heading", {}, h("h2", {}, counted(held[0]?.held ?? 0, "token")), close),
      held[0]?.held > held.length && quiet(`The newest ${count(held.length)}:`),
      held.map(tokenEntry),
    );
    rings.clearLayers();
    for (const { geom, label: holder, event_id } of (place ? held : tokens).filter((token) => token.geom)) {
      shape(geom, TOKEN_STYLE, 8).bindTooltip(() => label(`Event ${event_id}, held in ${holder}`)).addTo(rings);
    }
  }

  const flash = (node, glow) => node?.animate({ filter: [`drop-shadow(0 0 9px ${glow}) brightness(1.8)`, "none"] }, 1200);
  const newestIn = (list) => new Map(list.toReversed().map((token) => [token.place, `${token.event_id} ${token.held}`]));

  function showNet(answer) {
    const figure = netFigure(answer.svg);
    makePlacesOpen(figure, open);
    fill(drawing, figure);
    fill(words, answer.words.join("\n"));
    const [before, now] = [tokens && newestIn(tokens), newestIn(answer.tokens)];
    for (const [place, state] of now) if (before && before.get(place) !== state) flash(figure.getElementById(`place-${place}`), "#ffffff");
    tokens = answer.tokens;
    open(opened);
  }

  /** A new match means that the net fired. */
  function showFiring({ matches }) {
    const id = matches[0]?.id ?? 0;
    if (id > newest) flash(drawing, colour(name));
    newest = id;
  }

  const refreshNet = watch("net", () => spelled && { name: spelled }, showNet, { signal, every: 2000, failed: explainIn(drawing) });
  function showVersions(versions) {
    fill(text, about(versions, page.health().may_write));
    spelled = (versions.find(({ status }) => status === "active" || status === "paused") ?? versions[0]).name;
    refreshNet();
  }
  watch("versions", () => ({ name }), showVersions, { signal, failed: explainIn(text) });
  watch("matches", () => ({ chosen: { rule: name } }), showFiring, { signal });
}
