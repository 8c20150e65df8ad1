// The live layers of the map: zones, recent tracks, and matches in clusters.

import { TRACK } from "../shared/colours.js";
import { fill, h } from "../shared/dom.js";
import { boundsOf, frame, isPlane, keepFramed, label, latLng } from "../shared/map.js";
import { drawTracks, drawZones } from "../shared/shapes.js";
import { link, linkAbout } from "./address.js";
import { ask, watch } from "./api.js";
import { colour, compact, counted } from "./format.js";
import { matchPage } from "./matches.js";
import { toast } from "./toast.js";

const CLUSTER_PIXELS = 60;
const NAMED_EVENTS = 12;

/** What is in view, with a margin, and the size of a pixel across and up. */
function viewport(map) {
  const [bounds, size] = [map.getBounds(), map.getSize()];
  const padded = bounds.pad(0.1);
  const across = (bounds.getEast() - bounds.getWest()) / (size.x || 1) || 1;
  // Rounded, so that panning does not shift the grid on which matches are clustered.
  const squeeze = isPlane(map) ? 1 : Math.max(0.1, Math.cos((Math.round(map.getCenter().lat / 10) * Math.PI) / 18));
  const pixel = +across.toPrecision(2);
  return { box: padded.toBBoxString().split(",").map(Number), pixel, pixelUp: pixel * squeeze };
}

function followingView({ map, signal }, refresh) {
  map.on("moveend", refresh);
  signal.addEventListener("abort", () => map.off("moveend", refresh));
  return refresh;
}

/** Frames something until the view is left. The map then shows what it did before. */
export function frameForNow({ map, signal }, bounds, margin) {
  if (map.isFramed) {
    const [centre, zoom, reframe] = [map.getCenter(), map.getZoom(), map.reframe];
    signal.addEventListener("abort", reframe ?? (() => map.setView(centre, zoom, { animate: false })));
  }
  if (bounds.isValid()) keepFramed(map, bounds, margin);
}

/** `shown` is told which zones are in view. */
export function zonesLayer(page, shown = () => {}) {
  const group = L.layerGroup().addTo(page.layer);
  function show({ zones, more }) {
    group.clearLayers().addLayer(drawZones(page.map, zones));
    page.map.getContainer().dataset.zones = zones.length;
    if (more) toast(`Only the ${counted(zones.length, "largest zone")} in view are drawn.`);
    shown(zones);
  }
  followingView(page, watch("zones", () => viewport(page.map), show, { signal: page.signal, every: 5000 }));
}

/** With `leading`, a click on the end of a track opens its story. With `named`, the newest lone events show their types. */
export function tracksLayer({ map, layer, signal, follow }, subject = null, { leading = false, named = false } = {}) {
  const [lines, ends] = [L.layerGroup().addTo(layer), L.featureGroup().addTo(layer)];
  // Thousands of tooltips are slow to make, so a dot gets its own when it is pointed at.
  ends.on("mouseover", ({ layer: end }) => end.getTooltip() || end.bindTooltip(label(`${end.run.type} ${end.run.track ?? ""}`)).openTooltip());
  ends.on("click", ({ layer: { run } }) => leading && run.track && run.by?.length === 1 && location.assign(linkAbout([[run.by[0], run.track]], "story")));
  function show(runs) {
    lines.clearLayers().addLayer(drawTracks(map, runs.map(({ line }) => line)));
    ends.clearLayers();
    runs.forEach((run, i) => {
      const isNamed = named && !run.track && i >= runs.length - NAMED_EVENTS;
      const style = { radius: isNamed ? 4 : 2, stroke: false, fill: isNamed, fillColor: TRACK, fillOpacity: 1 };
      const end = Object.assign(L.circleMarker(latLng(run.line.at(-1)), style), { run }).addTo(ends);
      if (isNamed) end.bindTooltip(label(run.type), { permanent: true, direction: "right", className: "plain" });
    });
    map.getContainer().dataset.tracks = runs.length;
    // The first events of an empty database.
    if (!map.isFramed && runs.length > 5) frame(map, ends.getBounds());
  }
  const refresh = watch("tracks", subject ?? (() => ({})), show, { signal });
  if (subject) follow(refresh);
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
    const list = h("div.rows");
    await turn(list, cluster.box, null);
    if (signal.aborted) return;
    map.openPopup(list, bounds.getCenter(), { minWidth: 280, maxHeight: Math.min(260, map.getSize().y - 110) });
    list.querySelector("a")?.focus();
  }

  async function turn(list, box, before) {
    try {
      const answer = await ask("latest", { chosen: { ...chosen(), box }, before }, signal);
      fill(list, matchPage(answer, !before, (edge) => turn(list, box, edge)));
      list.parentElement?.scrollTo(0, 0);
    } catch (error) {
      fill(list, h("p.bad", {}, error.message));
    }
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
  page.follow(() => map.closePopup(), followingView(page, watch("clusters", question, show, { signal })));
}
