// One match: its events in order, how they lie to each other, its calls, and acknowledging it.

import { change, explainIn, watch } from "../api.js";
import { callRow } from "../calls.js";
import { badge, button, field, fill, form, h, pairs, quiet } from "../dom.js";
import { colour, count, distance, duration, link, time } from "../format.js";
import { ZONE_STYLE, shape, zonesLayer } from "../layers.js";
import { frame, isPlane, label, latLng } from "../map.js";
import { dot } from "../matches.js";

const LABELLED_LEGS = 6;

const measure = ({ metres, bearing, direction }) => distance(metres) + (direction ? ` · ${direction} ${Math.round(bearing)}°` : "");

function draw({ map, layer }, { match, events, legs, zones }) {
  const tint = colour(match.rule);
  const group = L.featureGroup().addTo(layer);
  const centre = ({ geom }) => L.geoJSON(geom).getBounds().getCenter();
  const located = events.filter(({ geom }) => geom);
  // A match across the antimeridian is drawn on its first event's side.
  const near = ({ lat, lng }) => L.latLng(lat, isPlane(map) ? lng : lng + 360 * Math.round((centre(located[0]).lng - lng) / 360));
  const mark = (at, html, size) => L.marker(at, { icon: L.divIcon({ html, className: "step", iconSize: [size, size] }), keyboard: false }).addTo(group);

  for (const { name, geom } of zones) {
    shape(geom, { ...ZONE_STYLE, weight: 2, opacity: 1, fillOpacity: 0.15 }).bindTooltip(label(name), { permanent: true, direction: "center", className: "plain" }).addTo(group);
  }
  for (const leg of legs) {
    const line = L.polyline(leg.line.map(latLng).map(near), { color: tint, weight: 2, dashArray: "6 6" }).addTo(group);
    const middle = line.getBounds().getCenter();
    const arrow = mark(middle, h("i", { hidden: !leg.direction, style: { rotate: `${leg.bearing}deg`, background: tint } }), 14);
    arrow.bindTooltip(label(measure(leg)), { permanent: legs.length <= LABELLED_LEGS, direction: "top", offset: [0, -12] });
  }
  for (const event of located) {
    if (event.geom.type !== "Point") shape(event.geom, { color: tint, weight: 2 }).addTo(group);
    const number = h("b", { style: { background: tint } }, events.indexOf(event) + 1);
    mark(near(centre(event)), number, 22).bindTooltip(label(`${event.type} at ${time(event.occurred_at)}`));
  }
  const spread = L.latLngBounds(located.map(centre).map(near));
  frame(map, legs.some(({ metres }) => metres > 0) && !zones.length ? spread.pad(0.3) : group.getBounds());
}

function eventEntries({ match, events, parts, legs }) {
  const numberOf = (id) => events.findIndex((event) => event.id === id) + 1;
  const entry = (event) => {
    const own = parts.filter(({ event_id }) => event_id === event.id);
    const names = own.map(({ variable }) => variable).filter(Boolean);
    const facts = [
      ...own.filter(({ zone }) => zone).map(({ zone }) => `Zone: ${zone}`),
      ...legs.filter(({ end }) => end === event.id).map((leg) => `From ${numberOf(leg.start)}: ${measure(leg)}`),
    ];
    const title = h("summary", {}, `${numberOf(event.id)}. ${event.type} ${names.join(", ")} `, event.late && badge("late"), h("time.quiet", {}, ` ${time(event.occurred_at)}`));
    return h("div.row", {}, h("details", {}, title, pairs([["event id", String(event.id)], ...event.attrs])), facts.map((fact) => quiet(fact)));
  };
  const missing = new Set(match.event_ids).size - events.length;
  return [h("h2", {}, "Events"), h("div.rows", { id: "events" }, events.map(entry)), missing > 0 && quiet(`${count(missing)} more are not shown.`)];
}

export default function match(page, written) {
  const { panel, map, signal } = page;
  const id = Number(written);
  document.title = `Match ${written} · cepdb`;
  const [head, review, events, calls] = [h("div"), h("div"), h("div"), h("div")];
  fill(panel, head, review, events, calls);
  zonesLayer(page);
  const note = h("textarea", { rows: 2 });
  const save = async (name, body, done) => (await change(name, { id, ...body }, done)) && refresh();
  const acknowledge = button("Acknowledge", () => (save("acknowledge", {}, "Acknowledged."), note.focus()), { class: "primary" });
  fill(review, form(() => save("note", { text: note.value }, "Note saved."), field("Note", note), h("p.buttons", {}, acknowledge, h("button", {}, "Save note"))));
  review.hidden = true;
  let isDrawn = false;
  if (map.isFramed) {
    const [centre, zoom] = [map.getCenter(), map.getZoom()];
    signal.addEventListener("abort", () => map.setView(centre, zoom, { animate: false }));
  }

  function show(detail) {
    const { rule, rule_version, started_at, ended_at, detected_at, acknowledged_at, retracted_at, attrs } = detail.match;
    const mayWrite = page.health().may_write;
    review.hidden = !mayWrite || Boolean(retracted_at);
    acknowledge.hidden = Boolean(acknowledged_at);
    note.defaultValue = detail.match.note ?? ""; // What the user has typed stays.
    const facts = [
      ["Ended", `${time(ended_at)} UTC`],
      ["Lasted", duration((Date.parse(ended_at) - Date.parse(started_at)) / 1000)],
      ["Detected", time(detected_at)],
      ["Acknowledged", acknowledged_at && time(acknowledged_at)],
      ["Note", review.hidden && detail.match.note],
    ];
    fill(
      head,
      h("div.heading", {}, dot(rule), h("h1", {}, h("a", { href: link("rule", rule), "data-key": "rule" }, rule)), retracted_at && badge("retracted")),
      quiet(`Match ${id}, by version ${rule_version}`),
      retracted_at && h("p.notice.warning", {}, `Retracted at ${time(retracted_at)}: a late event showed that this match does not hold.`),
      pairs([...attrs, ...facts.filter(([, value]) => value)]),
    );
    fill(calls, h("h2", {}, "Action calls"), h("div.rows", {}, detail.calls.length ? detail.calls.map((call) => callRow(call, mayWrite, refresh)) : quiet("None.")));
    if (isDrawn) return;
    isDrawn = true;
    fill(events, eventEntries(detail));
    draw(page, detail);
  }
  const refresh = watch("match", () => ({ id }), show, { signal, every: 3000, failed: explainIn(head) });
}
