// Drawing a zone corner by corner, giving it attributes, and deleting it.

import { button, buttons, field, fill, form, h, quiet } from "../../shared/dom.js";
import { frame } from "../../shared/map.js";
import { shape } from "../../shared/shapes.js";
import { link } from "../address.js";
import { ask, change } from "../api.js";
import { counted } from "../format.js";
import { tracksLayer, zonesLayer } from "../layers.js";
import { question } from "../question.js";

const STYLE = { color: "#fbbf24", weight: 2, interactive: false };
const SAME_CORNER_PIXELS = 10;

/** Clicks on the map as corners. A click on the first one, or a second click on the last, closes the shape. */
function sketcher({ map, layer, signal }, drawn) {
  const sketch = L.featureGroup().addTo(layer);
  const corners = [];
  let isClosed = false;

  function redraw() {
    sketch.clearLayers();
    if (corners.length) L.polygon(corners, { ...STYLE, dashArray: isClosed ? null : "5 5" }).addTo(sketch);
    corners.forEach((corner, i) => L.circleMarker(corner, { ...STYLE, radius: i || isClosed ? 4 : 7, fillOpacity: 1 }).addTo(sketch));
    drawn(corners.length, isClosed);
  }

  function add(corner) {
    const isAt = (other) => other && map.project(other).distanceTo(map.project(corner)) < SAME_CORNER_PIXELS;
    if (isAt(corners[0]) || isAt(corners.at(-1))) isClosed = corners.length > 2;
    else if (!isClosed) corners.push(corner);
    redraw();
  }

  const handlers = {
    click: ({ latlng }) => add(latlng),
    keypress: ({ originalEvent: { key, target } }) => key === "Enter" && target === map.getContainer() && add(map.getCenter()),
  };
  map.on(handlers).doubleClickZoom.disable();
  signal.addEventListener("abort", () => map.off(handlers).doubleClickZoom.enable());
  redraw();
  return {
    points: () => corners.map(({ lng, lat }) => [lng, lat]),
    undo: () => (corners.pop(), (isClosed = false), redraw()),
  };
}

function attributeFields(stored) {
  const rows = h("div");
  function add([name, value]) {
    const input = (label, text) => h("input", { placeholder: label, "aria-label": label, value: text, autocapitalize: "off" });
    const row = h("p.line.attribute", {}, input("Attribute", name), "=", input("Value", value), button("×", () => row.remove(), { "aria-label": "Remove attribute" }));
    return rows.appendChild(row);
  }
  stored.forEach(add);
  return {
    element: [rows, buttons(button("Add attribute", () => add(["", ""]).firstChild.focus()))],
    pairs: () => [...rows.children].map((row) => [...row.querySelectorAll("input")].map(({ value }) => value.trim())).filter((pair) => pair.some(Boolean)),
  };
}

export default async function zone(page, editing) {
  const { panel, map, signal } = page;
  if (!page.health().may_write) return page.refuse("Read-only", "This database role may look at zones, but not change them.");
  document.title = `${editing ?? "Draw a zone"} · cepdb`;
  const stored = editing && (await page.need("No such zone", "zone", { name: editing }));
  if (signal.aborted) return;
  const name = h("input", { required: true, pattern: ".*\\S.*", title: "A name that is not blank", value: editing, readonly: Boolean(editing), oninput: () => fill(asking) });
  const [tally, asking, others] = [h("p.notice", { "aria-live": "polite" }), h("div"), h("p.buttons", { id: "zones" })];
  const attributes = attributeFields(stored?.attrs ?? []);
  const untouched = JSON.stringify(attributes.pairs());
  const sketch = sketcher(page, (corners, isClosed) => fill(tally, stored && !corners ? "Its shape stays, unless you draw another." : counted(corners, "corner"), isClosed && ", closed"));
  const zoneLink = (other) => h("a.button", { href: link("zone", other), "data-key": other }, other);
  zonesLayer(page, (zones) => fill(others, zones.length ? [...new Set(zones.map((other) => other.name))].sort().map(zoneLink) : quiet("None.")));
  tracksLayer(page);
  if (stored) frame(map, shape(map, stored.geom, { ...STYLE, color: "#ffffff" }).addTo(page.layer).getBounds());

  /** Only what was changed is sent, so that someone else's change to the rest stays. */
  async function save(isAgreed = false) {
    const [corners, attrs] = [sketch.points(), attributes.pairs()];
    const hasAttrs = JSON.stringify(attrs) !== untouched || (isAgreed && stored && !(await exists()));
    const guard = isAgreed ? {} : { is_new: !editing, seen: stored?.seen };
    const body = { name: editing ?? name.value.trim(), corners: corners.length ? corners : null, attrs: hasAttrs ? attrs : null, ...guard };
    const [outcome, yes] = editing ? ["Save yours all the same?", "Save mine"] : [hasAttrs ? "These attributes would replace its own." : "It would keep its attributes.", "Replace its shape"];
    if (await change("save_zone", body, "Zone saved.", (cause) => question(asking, `${cause} ${outcome}`, yes, () => save(true)))) leave();
  }
  const exists = () => ask("zone", { name: editing }).catch(() => null);

  /** To a new, empty sketch. */
  const leave = () => (editing ? location.assign(link("zone")) : page.reopen());
  const remove = () => question(asking, `Delete ${editing}? Its matches stay.`, "Delete it", async () => (await change("drop_zone", { name: editing }, "Zone deleted.")) && leave());

  fill(
    panel,
    h("h1", {}, editing ? "Change a zone" : "Draw a zone"),
    quiet("Click the map at each corner, and the first one again to close. By keyboard, pan with the arrow keys and press Enter to put a corner at the cross."),
    tally,
    form(save, field("Name", name), attributes.element, asking, buttons(h("button.primary", {}, "Save zone"), button("Undo corner", sketch.undo), editing && button("Delete", remove))),
    quiet("A change applies to the events stored from now on. A value such as 8 or true is a number or a truth; write \"8\" for text."),
    h("h2", {}, "Zones in view"),
    others,
  );
}
