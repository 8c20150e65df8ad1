// The live layers of the map: zones, recent tracks, and matches in clusters. Each returns a function that refreshes it.

import { ask, watch } from "./api.js";
import { h, toast } from "./dom.js";
import { colour, compact, counted, link } from "./format.js";
import { boundsOf, frame, isPlane, label, latLng, viewport } from "./map.js";
import { matchRow } from "./matches.js";

export const ZONE_STYLE = { color: "#5eead4", weight: 1, opacity: 0.7, fillOpacity: 0.09 };
const TRACK = "#6fa8dc";
const CLUSTER_PIXELS = 60;
const NAMED_EVENTS = 12;

const leaves = (layer) => (layer.getLayers ? layer.getLayers().flatMap(leaves) : [layer]);

/** GeoJSON, with points as dots. The group is flat, because Leaflet 1.9.3 cannot put a tooltip on a nested one. */
export function shape(geom, style, radius = 5) {
  const drawn = L.geoJSON(geom, { style, pointToLayer: (_, at) => L.circleMarker(at, { ...style, radius }) });
  return L.featureGroup(leaves(drawn));
}

function followingView({ map, signal }, refresh) {
  map.on("moveend", refresh);
  signal.addEventListener("abort", () => map.off("moveend", refresh));
  return refresh;
}

export function zonesLayer(page) {
  const group = L.featureGroup().addTo(page.layer);
  function show({ zones, more }) {
    group.clearLayers();
    for (const { name, geom } of zones) shape(geom, ZONE_STYLE).bindTooltip(() => label(name), { sticky: true }).addTo(group);
    group.bringToBack();
    page.map.getContainer().dataset.zones = zones.length;
    if (more) toast(`Only the ${counted(zones.length, "largest zone")} in view are drawn.`);
  }
  return followingView(page, watch("zones", () => viewport(page.map), show, { signal: page.signal, every: 5000 }));
}

/** Splits a line where it crosses the antimeridian. */
function pieces(line) {
  const starts = line.flatMap(([x], i) => (i === 0 || Math.abs(x - line[i - 1][0]) > 180 ? [i] : []));
  return starts.map((start, i) => line.slice(start, starts[i + 1]));
}

export function tracksLayer({ map, layer, signal }, period = () => ({}), { named = false } = {}) {
  const group = L.featureGroup().addTo(layer);
  // Thousands of tooltips are slow to make, so a dot gets its own when it is pointed at.
  group.on("mouseover", ({ layer: dot }) => dot.getTooltip() || dot.bindTooltip(label(dot.options.title)).openTooltip());
  function show(runs) {
    group.clearLayers();
    const lines = runs.flatMap(({ line }) => (line.length < 2 ? [] : isPlane(map) ? [line] : pieces(line)));
    L.polyline(lines.map((line) => line.map(latLng)), { color: TRACK, weight: 1.2, opacity: 0.55, interactive: false }).addTo(group);
    runs.forEach(({ type, track, line }, i) => {
      const isNamed = named && !track && i >= runs.length - NAMED_EVENTS;
      const style = { radius: isNamed ? 4 : 2, stroke: false, fillColor: TRACK, fillOpacity: isNamed ? 1 : 0.7 };
      const dot = L.circleMarker(latLng(line.at(-1)), { ...style, title: `${type} ${track ?? ""}` }).addTo(group);
      if (isNamed) dot.bindTooltip(label(type), { permanent: true, direction: "right", className: "plain" });
    });
    map.getContainer().dataset.tracks = runs.length;
    // The first events of an empty database.
    if (!map.isFramed && runs.length > 5) frame(map, L.latLngBounds(runs.map(({ line }) => latLng(line.at(-1)))));
  }
  return watch("tracks", period, show, { signal });
}

function clusterIcon({ matches, rules }) {
  let turned = 0;
  const slices = rules.map(([rule, n]) => `${colour(rule)} ${turned}turn ${(turned += n / matches)}turn`);
  const size = matches === 1 ? 14 : 24 + 5 * Math.log10(matches);
  const html = h("span", { style: { background: `conic-gradient(${slices})` } }, matches > 1 && h("b", {}, compact(matches)));
  return L.divIcon({ html, className: "cluster", iconSize: [size, size] });
}

export function matchesLayer(page, chosen) {
  const { map, signal } = page;
  const group = L.featureGroup().addTo(page.layer);
  let markers = new Map();

  async function open(cluster) {
    if (cluster.matches === 1) return location.assign(link("match", cluster.newest));
    const bounds = boundsOf(cluster.box);
    const isSpread = !bounds.getNorthEast().equals(bounds.getSouthWest()) && map.getZoom() < map.getMaxZoom() - 3;
    if (isSpread) return frame(map, bounds), map.getContainer().focus();
    const { matches } = await ask("matches", { chosen: { ...chosen(), box: cluster.box } }, signal);
    const list = h("div.rows", {}, matches.map(matchRow));
    map.openPopup(list, bounds.getCenter(), { minWidth: 280, maxHeight: 240 });
    list.querySelector("a")?.focus();
  }

  function marker(cluster) {
    const title = cluster.rules.map(([rule, n]) => `${rule}: ${counted(n, "match", "matches")}`).join("\n");
    const made = L.marker(latLng([cluster.x, cluster.y]), { icon: clusterIcon(cluster), title }).addTo(group);
    made.getElement().setAttribute("aria-label", title);
    return made.on("click keypress", ({ originalEvent: { key } }) => [undefined, "Enter", " "].includes(key) && open(cluster));
  }

  /** A marker that is unchanged stays, and with it the keyboard's focus. */
  function show(clusters) {
    const old = markers;
    const keyed = clusters.map((cluster) => [JSON.stringify([cluster.box, cluster.rules, cluster.newest]), cluster]);
    markers = new Map(keyed.map(([key, cluster]) => [key, old.get(key) ?? marker(cluster)]));
    for (const [key, gone] of old) if (!markers.has(key)) group.removeLayer(gone);
  }

  function question() {
    const { box, pixel, pixelUp } = viewport(map);
    return { chosen: { ...chosen(), box }, width: pixel * CLUSTER_PIXELS, height: pixelUp * CLUSTER_PIXELS };
  }
  return followingView(page, watch("clusters", question, show, { signal }));
}
