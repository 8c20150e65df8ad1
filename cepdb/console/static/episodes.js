// Episodes: their lanes on a timeline, their paths on the map, and rows for those that are open.

import { SEA } from "../shared/colours.js";
import { badge, dot, h, pairs } from "../shared/dom.js";
import { label } from "../shared/map.js";
import { placed, shape } from "../shared/shapes.js";
import { link } from "./address.js";
import { watch } from "./api.js";
import { linked } from "./events.js";
import { colour, count, counted, lasted, summary, time } from "./format.js";

const stretch = ({ phase, start, end }) => (phase === "open" ? `open since ${time(start)}` : `${time(start)} to ${time(end)}${phase === "start" ? " or later" : ""}`);
const describe = (episode) => `${episode.rule}, ${stretch(episode)}\n${summary(episode.attrs)}`;

/** Whether a geometry shows more than where its events were. */
export const isDrawn = (geom) => Boolean(geom) && !geom.type.endsWith("Point");

function openRow(episode, isUnfolded = false) {
  const { rule, zone, start, end, attrs } = episode;
  const title = [
    h("span.line", {}, dot(colour(rule)), h("span.name", {}, rule, zone && ` in ${zone}`), h("span.quiet", {}, lasted(start, end)), badge("open")),
    h("span.line.quiet", {}, summary(attrs)),
  ];
  const facts = pairs([...linked(attrs), ["Since", time(start)], ["Latest match", time(end)]]);
  return h("details.row.episode", { open: isUnfolded, "data-key": episode.episode }, h("summary", {}, title), facts);
}

export const openRows = (episodes) => episodes.map((episode) => openRow(episode));

/** Where it has got to: the last point of a path, or of the places of its events. */
function whereabouts(map, geom) {
  const point = { Point: (at) => at, MultiPoint: (all) => all.at(-1), LineString: (all) => all.at(-1) }[geom.type]?.(geom.coordinates);
  return point ? placed(map, point) : shape(map, geom, {}).getBounds().getCenter();
}

/** A report has a page. An open episode has none, so it opens on the map. */
function visit(map, episode) {
  if (episode.id) return location.assign(link("match", episode.id));
  map.openPopup(openRow(episode, true), episode.geom ? whereabouts(map, episode.geom) : map.getCenter(), { minWidth: 260, maxHeight: map.getSize().y - 110 });
  map.getContainer().scrollIntoView({ block: "nearest" });
}

/** A lane for each rule. */
export function episodeLanes(map, { episodes, more }) {
  const mark = (episode) => ({
    start: Date.parse(episode.start),
    end: Date.parse(episode.end),
    colour: colour(episode.rule),
    title: describe(episode),
    "data-phase": episode.phase,
    ...(episode.id ? { href: link("match", episode.id) } : { onclick: () => visit(map, episode) }),
  });
  const byRule = Map.groupBy(episodes, ({ rule }) => rule);
  return [...byRule.keys()].sort().map((rule) => {
    const ofRule = byRule.get(rule);
    const open = ofRule.filter(({ phase }) => phase === "open").length;
    const parts = [open < ofRule.length && counted(ofRule.length, "episode"), open > 0 && `${count(open)} open`];
    const tally = parts.filter(Boolean).join(", ") + (more ? ", among the latest" : "");
    return { title: [dot(colour(rule)), `${rule} · ${tally}`], marks: ofRule.map(mark), isStacked: true };
  });
}

/** Returns a function that draws episodes in place of the last: each one's path, and a ring where an open one is. */
export function episodeMap({ map, layer }) {
  const group = L.featureGroup().addTo(layer);
  return (episodes) => {
    group.clearLayers();
    for (const episode of episodes.filter(({ geom }) => geom)) {
      const [color, isOpen] = [colour(episode.rule), episode.phase === "open"];
      const parts = [
        isDrawn(episode.geom) && shape(map, episode.geom, { color, weight: 2, opacity: 0.85, fillOpacity: 0.1, dashArray: isOpen ? "5 4" : null }),
        isOpen && L.circleMarker(whereabouts(map, episode.geom), { color, weight: 2, radius: 5, fillColor: SEA, fillOpacity: 1 }),
      ];
      for (const part of parts.filter(Boolean)) {
        part.bindTooltip(() => label(describe(episode)), { sticky: true, className: "lines" }).addTo(group);
        part.on("click", (event) => (L.DomEvent.stop(event), visit(map, episode)));
      }
    }
    map.getContainer().dataset.paths = episodes.filter(({ geom }) => isDrawn(geom)).length;
    return group;
  };
}

/** Keeps the episodes of `chosen()` on the map, and tells `shown` of them. Returns a function that asks again. */
export function episodesLayer(page, chosen, shown = () => {}) {
  const draw = episodeMap(page);
  const question = () => chosen() && { chosen: chosen() };
  const refresh = watch("episodes", question, (answer) => (draw(answer.episodes), shown(answer)), { signal: page.signal, every: 3000 });
  page.follow(refresh);
  return refresh;
}
