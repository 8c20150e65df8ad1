// What lies under the shapes: the tiles of `--tiles`, or the world's outline and the offer of a street map.

import { addButton, addOutline, label } from "../shared/map.js";
import { toast } from "./toast.js";

const ZOOMS = { maxZoom: 21, maxNativeZoom: 19 };
const OPEN_CREDIT = '© <a href="https://www.openstreetmap.org/copyright" target="_blank" rel="noopener">OpenStreetMap</a> contributors';
const REMEMBERED = "cepdb street map";

function offerStreets(map, url) {
  const streets = L.tileLayer(url, { ...ZOOMS, attribution: OPEN_CREDIT, className: "streets" });
  const toggle = addButton(map, "Street map", "Load tiles from OpenStreetMap, which then sees where you look", () => show(!map.hasLayer(streets)));
  function show(isOn) {
    toggle.ariaPressed = isOn;
    localStorage.setItem(REMEMBERED, isOn ? "on" : "");
    if (!isOn) return streets.remove().off("tileerror");
    streets.once("tileerror", () => toast("The street map did not load. It needs the internet.", true)).addTo(map);
  }
  show(Boolean(localStorage.getItem(REMEMBERED)));
}

export async function addBasemap(map) {
  const { tiles, credit, offer } = await (await fetch("basemap.json")).json();
  if (tiles) return L.tileLayer(tiles, { ...ZOOMS, attribution: label(credit).innerHTML }).addTo(map);
  offerStreets(map, offer);
  addOutline(map, async () => (await fetch("world.json")).json());
}
