// The map itself: the world or a floor plan, with nothing of cepdb's on it. Coordinates are [x, y].

import { button, h } from "./dom.js";

// Closer in, the outline's coasts are kilometres off and mislead.
const OUTLINE_UP_TO_ZOOM = 7.5;
const WORLD = [-170, -55, 175, 72];
const FLOOR = [0, 0, 100, 60];
/** From the left and the top edge, what the map's buttons cover, and half a marker. */
const UNDER_BUTTONS = 62;

export const latLng = ([x, y]) => L.latLng(y, x);
export const boundsOf = ([west, south, east, north]) => L.latLngBounds([south, west], [north, east]);
export const isPlane = (map) => map.options.crs === L.CRS.Simple;
export const points = (flat) => Array.from({ length: flat.length / 2 }, (_, i) => [flat[2 * i], flat[2 * i + 1]]);

/** Leaflet reads a string as HTML, so a label is always given as an element. */
export const label = (text) => h("span", {}, text);

/** Shapes are drawn within 180° of the longitude `middle`. */
export function createMap(element, plane, middle = 0) {
  const space = plane ? { crs: L.CRS.Simple, minZoom: -16, maxZoom: 10 } : { minZoom: 0, maxZoom: 21 };
  // Leaflet drops a move that is asked for while a zoom is being animated.
  const map = L.map(element, { ...space, middle, renderer: L.canvas({ tolerance: 4 }), zoomSnap: 0.25, zoomAnimation: false });
  map.createPane("names").style.zIndex = 350; // Under the shapes.
  map.attributionControl.setPrefix("Leaflet");
  L.control.scale({ imperial: false }).addTo(map);
  addReadout(map);
  map.fitBounds(boundsOf(plane ? FLOOR : WORLD));
  map.isFramed = false;
  map.on("movestart", () => (map.reframe = null));
  new ResizeObserver(() => (map.invalidateSize(), map.reframe?.())).observe(element);
  return map;
}

export function frame(map, bounds, margin = 60) {
  if (!bounds.isValid()) return;
  map.isFramed = true;
  map.invalidateSize();
  const isPoint = bounds.getNorthEast().equals(bounds.getSouthWest());
  const maxZoom = map.getMaxZoom() - (isPoint ? 7 : 3);
  const clear = Math.max(margin, UNDER_BUTTONS);
  map.fitBounds(bounds, { paddingTopLeft: [clear, clear], paddingBottomRight: [margin, margin], maxZoom, animate: false });
}

/** Frames it again whenever the map's size changes, as when the timeline gains a lane, until the map is moved. */
export function keepFramed(map, bounds, margin) {
  frame(map, bounds, margin);
  map.reframe = () => keepFramed(map, bounds, margin);
}

function addControl(map, element, position) {
  L.DomEvent.disableClickPropagation(element);
  Object.assign(L.control({ position }), { onAdd: () => element }).addTo(map);
  return element;
}

export const addButton = (map, text, title, onclick) => addControl(map, button(text, onclick, { title }), "topright");

/** Says where the pointer is. */
function addReadout(map) {
  const readout = addControl(map, h("span.readout"), "bottomleft");
  const degrees = ({ lng, lat }) => `lon ${lng.toFixed(5)}, lat ${lat.toFixed(5)}`;
  const metres = ({ lng, lat }) => `x ${lng.toFixed(1)} m, y ${lat.toFixed(1)} m`;
  map.on("mousemove", ({ latlng }) => (readout.textContent = isPlane(map) ? metres(latlng) : degrees(latlng.wrap())));
  map.getContainer().addEventListener("mouseleave", () => readout.replaceChildren());
}

function outlineOf(map, rings) {
  map.createPane("world").style.zIndex = 150; // Under any tiles.
  const copies = map.options.middle ? [0, 360] : [0];
  const polygons = copies.flatMap((shift) => rings.map((ring) => [points(ring).map(([x, y]) => [y, x + shift])]));
  const style = { color: "#2a3d58", weight: 1, fillColor: "#15233a", fillOpacity: 1, fillRule: "nonzero" };
  return L.polygon(polygons, { ...style, renderer: L.canvas({ pane: "world" }), interactive: false, attribution: "Natural Earth" });
}

/** The world's coasts. When they are first needed, `load` promises their rings, as flat lists of longitudes and latitudes. */
export function addOutline(map, load) {
  let loading;
  const isFarOut = () => map.getZoom() <= OUTLINE_UP_TO_ZOOM;
  function update() {
    if (isFarOut()) loading ??= load().then((rings) => outlineOf(map, rings));
    loading?.then((outline) => (isFarOut() ? outline.addTo(map) : outline.remove()));
  }
  map.on("zoomend", update);
  update();
}
