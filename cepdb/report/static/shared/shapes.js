// Drawing on the map: any GeoJSON, zones with their names, and tracks. Each function returns a layer.

import { TRACK, ZONE } from "./colours.js";
import { isPlane, label } from "./map.js";

export const ZONE_STYLE = { color: ZONE, weight: 1, opacity: 0.7, fillOpacity: 0.09 };
const NAMED_FROM_PIXELS = 40;
const LONGEST_NAME = 40;
const LETTER_PIXELS = 7;

/** A point, on the copy of the world that is nearest to a longitude. */
export function placed(map, [x, y], near = map.options.middle) {
  return L.latLng(y, isPlane(map) || Math.abs(near - x) <= 180 ? x : x + 360 * Math.round((near - x) / 360));
}

/** An edge goes the short way across the antimeridian, unless it goes right round. */
function unbroken(map, line, near) {
  return line.map((point, i) => {
    const step = i && point[0] - line[i - 1][0];
    const at = placed(map, point, Math.abs(step) === 360 ? near + step : near);
    near = at.lng;
    return at;
  });
}

function layersOf(map, { type, coordinates, geometries }, style, near) {
  if (geometries) return geometries.flatMap((part) => layersOf(map, part, style, near));
  if (!coordinates.length) return [];
  if (type.startsWith("Multi")) return coordinates.flatMap((part) => layersOf(map, { type: type.slice(5), coordinates: part }, style, near));
  if (type === "Point") return [L.circleMarker(placed(map, coordinates, near), { radius: 5, ...style, ...style.points })];
  if (type === "LineString") return [L.polyline(unbroken(map, coordinates, near), style)];
  const shell = unbroken(map, coordinates[0], near);
  const { lng } = L.latLngBounds(shell).getCenter();
  return [L.polygon([shell, ...coordinates.slice(1).map((hole) => unbroken(map, hole, lng))], style)];
}

/** `style.points` adds to the style of points. The group is flat, because Leaflet 1.9.3 cannot put a tooltip on a nested one. */
export const shape = (map, geom, style, near) => L.featureGroup(layersOf(map, geom, style, near));

/** Leaflet tells only the topmost shape of a click. */
export const isUnder = (drawn, layerPoint) => drawn.getLayers().some((part) => part._containsPoint(layerPoint));

/** Names the zones that are big enough on screen, leaving out a name that would cover another. */
function zoneNames(map, group) {
  const [view, taken, names] = [map.getBounds(), [], []];
  for (const drawn of group.getLayers()) {
    const bounds = drawn.getBounds();
    if (!bounds.isValid() || !view.contains(bounds.getCenter())) continue;
    const box = L.bounds(map.project(bounds.getNorthWest()), map.project(bounds.getSouthEast()));
    const { name } = drawn.zone;
    const text = name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME)}…` : name;
    const half = L.point((text.length * LETTER_PIXELS) / 2, 8);
    const room = L.bounds(box.getCenter().subtract(half), box.getCenter().add(half));
    if (Math.max(box.getSize().x, box.getSize().y) < NAMED_FROM_PIXELS || taken.some((other) => other.intersects(room))) continue;
    taken.push(room);
    const icon = L.divIcon({ html: label(text), className: "zone-name", iconSize: half.multiplyBy(2) });
    names.push(L.marker(bounds.getCenter(), { icon, interactive: false, keyboard: false, pane: "names" }));
  }
  return L.layerGroup(names);
}

/** Each of the group's layers has its `zone`: a name and a `geom`. */
export function drawZones(map, zones) {
  const drawn = (zone) => Object.assign(shape(map, zone.geom, ZONE_STYLE), { zone }).bindTooltip(() => label(zone.name), { sticky: true });
  const group = L.featureGroup(zones.map(drawn));
  let names;
  const rename = () => (names?.remove(), (names = zoneNames(map, group).addTo(map)));
  return group.on({
    add: () => (group.bringToBack(), map.on("moveend", rename), rename()),
    remove: () => (map.off("moveend", rename), names.remove()),
  });
}

/** Many dots as one layer. A layer for each would take seconds to make and to draw. */
const Dots = L.Polyline.extend({
  options: { noClip: true, smoothFactor: 0, interactive: false },
  _updatePath() {
    const { _ctx: context, _drawing: isDrawing, _bounds: view } = this._renderer;
    if (!isDrawing) return;
    Object.assign(context, { fillStyle: TRACK, globalAlpha: 0.7 });
    for (const at of this._parts[0] ?? []) if (view.contains(at)) context.fillRect(at.x - 1, at.y - 1, 3, 3);
  },
});

/** Splits a line where it leaves the map on one side and comes back on the other. */
function pieces(line) {
  const starts = line.flatMap(({ lng }, i) => (i === 0 || Math.abs(lng - line[i - 1].lng) > 180 ? [i] : []));
  return starts.map((start, i) => line.slice(start, starts[i + 1]));
}

/** Each run is a list of points. It ends in a dot, so that one that never moved still shows. `loose` points are dots too. */
export function drawTracks(map, runs, { loose = [], ...style } = {}) {
  const lines = runs.map((run) => run.map((point) => placed(map, point)));
  const joined = lines.filter((line) => line.length > 1).flatMap((line) => (isPlane(map) ? [line] : pieces(line)));
  // A line one pixel wide takes the browser's fast path, which a week of tracks needs.
  const drawn = L.polyline(joined, { color: TRACK, weight: 1, opacity: 0.55, interactive: false, ...style });
  return L.featureGroup([drawn, new Dots(lines.flatMap((line) => line.slice(-1)).concat(loose.map((point) => placed(map, point))))]);
}
