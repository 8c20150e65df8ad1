// The map file: the legend, the list of matches and the details, around the map.

import { SEA, TRACK, ZONE, nthColour } from "./shared/colours.js";
import { button, buttons, dot, fill, folded, h, pairs, quiet } from "./shared/dom.js";
import { addButton, addOutline, createMap, frame, label, points } from "./shared/map.js";
import { drawTracks, drawZones, isUnder, shape } from "./shared/shapes.js";

const LIST_PAGE = 200;
const CHOSEN_STYLE = { color: "#ffffff", weight: 2.5, radius: 8, fill: false, interactive: false };
const byId = (id) => document.getElementById(id);
const scene = JSON.parse(byId("scene").textContent);
const [runs, loose] = [true, false].map((isJoined) => scene.tracks.filter(({ joined }) => joined === isJoined).map(({ xy }) => points(xy)));
const map = createMap(byId("map"), scene.plane, scene.plane ? 0 : middleOf(scene.tracks));
const zones = drawZones(map, scene.zones);
const tracks = drawTracks(map, runs, { loose: loose.flat() });
const rules = new Map(scene.rules.map((rule, i) => [rule.name, { ...rule, colour: nthColour(i), layer: L.featureGroup() }]));
const rows = new Map();
const ring = L.featureGroup();

/** Tracks that lie closer together across the antimeridian are drawn so. */
function middleOf(lines) {
  function width(shift) {
    let [west, east] = [Infinity, -Infinity];
    for (const { xy } of lines) {
      for (let i = 0; i < xy.length; i += 2) {
        const x = xy[i] < 0 ? xy[i] + shift : xy[i];
        west = Math.min(west, x);
        east = Math.max(east, x);
      }
    }
    return east - west;
  }
  return width(360) < width(0) / 2 ? 180 : 0;
}

/** The points of one match are joined by a line. */
function drawMatch(match) {
  const { colour, layer } = rules.get(match.rule);
  const line = { type: "LineString", coordinates: match.geom.coordinates };
  const geom = match.geom.type === "MultiPoint" ? { geometries: [line, match.geom] } : match.geom;
  const dots = { radius: 4.5, color: SEA, weight: 1, fillColor: colour, fillOpacity: 1 };
  Object.assign(shape(map, geom, { color: colour, weight: match.geom.type === "LineString" ? 2.5 : 1.5, points: dots }), { match }).addTo(layer);
}

function matchPairs(match) {
  const returned = match.attrs.map(([, value]) => value);
  return [...(match.phase ? [["phase", match.phase]] : []), ...match.attrs, ...match.zones.filter((zone) => !returned.includes(zone)).map((zone) => ["zone", zone])];
}

function describeMatch(match) {
  const more = match.eventCount - match.events.length;
  return [
    quiet(match.started !== match.ended && `${match.started} to `, `${match.ended} UTC`),
    pairs(matchPairs(match)),
    match.events.map((event) => folded(`${event.type} at ${event.time}`, pairs(event.attrs))),
    more > 0 && quiet(`and ${more} more events`),
    folded("The rule", h("pre", {}, rules.get(match.rule).source.trim())),
  ];
}

/** Shows the details of one of the items under a click, with a button to step through the others. */
function inspect(items, index = 0) {
  const item = items[index];
  for (const [match, row] of rows) row.ariaCurrent = match === item ? "true" : null;
  ring.clearLayers().addTo(map);
  byId("details").hidden = !item;
  map.invalidateSize({ pan: false });
  if (!item) return;
  if (item.geom) shape(map, item.geom, CHOSEN_STYLE).addTo(ring);
  const next = button(`${index + 1} of ${items.length} here. Next ›`, () => inspect(items, (index + 1) % items.length), { "data-key": "next" });
  const close = button("Close", () => inspect([]));
  fill(
    byId("details"),
    h("div.heading", {}, dot(rules.get(item.rule)?.colour ?? ZONE), h("h2.name", {}, item.rule ?? item.name), close),
    items.length > 1 && buttons(next),
    item.rule === undefined ? pairs(item.attrs) : describeMatch(item),
  );
}

function pick({ latlng, layerPoint }) {
  const under = (group) => (map.hasLayer(group) ? group.getLayers().filter((drawn) => isUnder(drawn, layerPoint)) : []);
  const distance = (drawn) => map.distance(drawn.getBounds().getCenter(), latlng);
  const matches = [...rules.values()].flatMap(({ layer }) => under(layer)).sort((a, b) => distance(a) - distance(b));
  inspect([...matches.map(({ match }) => match), ...under(zones).map(({ zone }) => zone)]);
  map.panInside(latlng, { padding: [40, 40], animate: false });
}

function reveal(match) {
  inspect([match]);
  const bounds = ring.getBounds();
  if (!bounds.isValid()) return;
  map.setView(bounds.getCenter(), Math.min(map.getZoom(), map.getBoundsZoom(bounds, false, L.point(80, 80))), { animate: false });
}

function listMatches(matches, from) {
  for (const match of matches.slice(from, from + LIST_PAGE)) {
    const title = h("span.line", {}, dot(rules.get(match.rule).colour), h("span.name", {}, match.rule), h("time.quiet", {}, match.ended.slice(5, 19)));
    rows.set(match, button([title, quiet(matchPairs(match).map(([, value]) => value).join(" · "))], () => reveal(match)));
    byId("list").append(rows.get(match));
  }
  const left = matches.length - from - LIST_PAGE;
  const more = button(`Show more (${left.toLocaleString("en")} left)`, () => (more.remove(), listMatches(matches, from + LIST_PAGE)));
  if (left > 0) byId("list").append(more);
}

function refresh() {
  // The rarest rule is drawn last, so that a busy one does not bury it.
  for (const { layer } of [...rules.values()].sort((a, b) => b.count - a.count)) layer.bringToFront();
  rows.clear();
  fill(byId("list"));
  listMatches(scene.matches.filter((match) => map.hasLayer(rules.get(match.rule).layer)), 0);
}

function addToLegend({ layer, name, colour, count, open, source }) {
  const onchange = () => (box.checked ? layer.addTo(map) : layer.remove(), refresh());
  const box = h("input", { type: "checkbox", checked: true, onchange, style: { "accent-color": colour } });
  byId("legend").append(h("label.line", { title: source }, box, h("span.name", {}, name), h("b", {}, count?.toLocaleString("en")), open > 0 && h("span.quiet", {}, `+ ${open.toLocaleString("en")} open`)));
  layer.addTo(map);
}

/** Zones count only on a floor plan or alone: they may cover the world. */
function fit() {
  const events = [...rules.values()].reduce((bounds, { layer }) => bounds.extend(layer.getBounds()), tracks.getBounds());
  frame(map, scene.plane || !events.isValid() ? events.extend(zones.getBounds()) : events, 20);
}

scene.matches.filter(({ geom }) => geom).forEach(drawMatch);
fit();
rules.forEach((rule) => addToLegend(rule));
if (scene.zones.length) addToLegend({ layer: zones, name: "Zones", colour: ZONE, count: scene.zones.length });
if (scene.tracks.length) addToLegend({ layer: tracks, name: "Tracks", colour: TRACK });
byId("legend").append(...scene.notes.map((note) => quiet(note)));
byId("summary").append(scene.summary);
if (scene.world) addOutline(map, async () => scene.world);
if (scene.credit) map.attributionControl.addAttribution(label(scene.credit).innerHTML);
addButton(map, "Fit", "Show everything", fit);
map.on("click", pick);
document.addEventListener("keydown", (event) => event.key === "Escape" && inspect([]));
refresh();
