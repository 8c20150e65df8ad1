// Drawing a zone, corner by corner.

import { change } from "../api.js";
import { button, field, fill, form, h, quiet } from "../dom.js";
import { counted } from "../format.js";
import { tracksLayer, zonesLayer } from "../layers.js";
import { isPlane } from "../map.js";

const STYLE = { color: "#fbbf24", weight: 2, interactive: false };

export default function zone(page) {
  const { panel, map, signal } = page;
  document.title = "Draw a zone · cepdb";
  const corners = [];
  const sketch = L.featureGroup().addTo(page.layer);
  const name = h("input", { required: true });
  const tally = h("p.notice", { "aria-live": "polite" });
  const refreshZones = zonesLayer(page);
  tracksLayer(page);

  function redraw() {
    sketch.clearLayers();
    if (corners.length) L.polygon(corners, STYLE).addTo(sketch);
    for (const corner of corners) L.circleMarker(corner, { ...STYLE, radius: 4, fillOpacity: 1 }).addTo(sketch);
    fill(tally, counted(corners.length, "corner"));
  }

  async function save() {
    const points = corners.map((corner) => (isPlane(map) ? corner : corner.wrap())).map(({ lng, lat }) => [lng, lat]);
    if (!(await change("save_zone", { name: name.value, corners: points }, "Zone saved."))) return;
    corners.length = 0;
    name.value = "";
    redraw();
    refreshZones();
  }

  const add = (corner) => (corners.push(corner), redraw());
  const handlers = {
    click: ({ latlng }) => add(latlng),
    keypress: ({ originalEvent: { key, target } }) => key === "Enter" && target === map.getContainer() && add(map.getCenter()),
  };
  map.on(handlers).doubleClickZoom.disable();
  signal.addEventListener("abort", () => map.off(handlers).doubleClickZoom.enable());

  const buttons = h("p.buttons", {}, h("button.primary", {}, "Save zone"), button("Undo corner", () => (corners.pop(), redraw())));
  fill(
    panel,
    h("h1", {}, "Draw a zone"),
    quiet("Click the map at each corner. By keyboard, pan with the arrow keys and press Enter to put a corner at the cross."),
    tally,
    form(save, field("Name", name), buttons),
    quiet("The zone applies to events stored from now on, and replaces one of the same name."),
  );
  redraw();
}
