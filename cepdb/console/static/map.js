// The map itself: the world or a floor plan, with nothing of cepdb's on it. Coordinates are [x, y].

import { ask } from "./api.js";
import { button, h, toast } from "./dom.js";

// Closer in, the outline's coasts are kilometres off and mislead.
const OUTLINE_UP_TO_ZOOM = 7.5;
const WORLD = [-170, -55, 175, 72];
const FLOOR = [0, 0, 100, 60];

export const latLng = ([x, y]) => L.latLng(y, x);
export const boundsOf = ([west, south, east, north]) => L.latLngBounds([south, west], [north, east]);
export const isPlane = (map) => map.options.crs === L.CRS.Simple;

/** Leaflet reads a string as HTML, so a label is always given as an element. */
export const label = (text) => h("span", {}, text);

export function createMap(element, plane) {
  const space = plane ? { crs: L.CRS.Simple, minZoom: -16, maxZoom: 10 } : { minZoom: 0, maxZoom: 21 };
  // Leaflet drops a move that is asked for while a zoom is being animated.
  const map = L.map(element, { ...space, preferCanvas: true, zoomSnap: 0.25, zoomAnimation: false });
  map.attributionControl.setPrefix("Leaflet");
  L.control.scale({ imperial: false }).addTo(map);
  addFitButton(map);
  map.fitBounds(boundsOf(plane ? FLOOR : WORLD));
  map.isFramed = false;
  new ResizeObserver(() => map.invalidateSize()).observe(element);
  if (!plane) addBasemap(map);
  return map;
}

export function frame(map, bounds, margin = 60) {
  if (!bounds.isValid()) return;
  map.isFramed = true;
  map.invalidateSize();
  const isPoint = bounds.getNorthEast().equals(bounds.getSouthWest());
  const maxZoom = map.getMaxZoom() - (isPoint ? 7 : 3);
  map.fitBounds(bounds, { padding: [margin, margin], maxZoom, animate: false });
}

/** What is in view, with a margin, and the size of a pixel across and up. */
export function viewport(map) {
  const [bounds, size] = [map.getBounds(), map.getSize()];
  const padded = bounds.pad(0.1);
  const across = (bounds.getEast() - bounds.getWest()) / (size.x || 1) || 1;
  // Rounded, so that panning does not shift the grid on which matches are clustered.
  const squeeze = isPlane(map) ? 1 : Math.max(0.1, Math.cos((Math.round(map.getCenter().lat / 10) * Math.PI) / 18));
  const pixel = +across.toPrecision(2);
  return { box: padded.toBBoxString().split(",").map(Number), pixel, pixelUp: pixel * squeeze };
}

function addFitButton(map) {
  const fit = () => ask("extent").then((box) => box && frame(map, boundsOf(box), 12), (error) => toast(error.message, true));
  const element = button("Fit", fit, { title: "Show the newest events and matches" });
  L.DomEvent.disableClickPropagation(element);
  Object.assign(L.control({ position: "topright" }), { onAdd: () => element }).addTo(map);
}

async function addBasemap(map) {
  const { tiles, credit } = await (await fetch("basemap.json")).json();
  if (tiles) return L.tileLayer(tiles, { attribution: label(credit).innerHTML, maxZoom: 21, maxNativeZoom: 19 }).addTo(map);
  const rings = await (await fetch("world.json")).json();
  const points = (flat) => Array.from({ length: flat.length / 2 }, (_, i) => [flat[2 * i + 1], flat[2 * i]]);
  map.createPane("world").style.zIndex = 250;
  const style = { color: "#2a3d58", weight: 1, fillColor: "#15233a", fillOpacity: 1, fillRule: "nonzero" };
  const outline = L.polygon(rings.map((ring) => [points(ring)]), { ...style, pane: "world", interactive: false, attribution: "Natural Earth" });
  const update = () => (map.getZoom() <= OUTLINE_UP_TO_ZOOM ? outline.addTo(map) : outline.remove());
  map.on("zoomend", update);
  update();
}
