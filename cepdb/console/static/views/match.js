// One match: why it is one, its events in order, how they lie to each other, its calls, and acknowledging it.

import { badge, dot, fill, h, pairs, quiet, update } from "../../shared/dom.js";
import { label } from "../../shared/map.js";
import { ZONE_STYLE, placed, shape } from "../../shared/shapes.js";
import { link } from "../address.js";
import { explainIn, watch, whenRefused } from "../api.js";
import { callRow } from "../calls.js";
import { episodeMap, isDrawn, openRows } from "../episodes.js";
import { eventRow, linked } from "../events.js";
import { colour, counted, distance, lasted, notShown, time } from "../format.js";
import { groupList } from "../groups.js";
import { reasons, retraction, revision } from "../reasons.js";
import { frameForNow, zonesLayer } from "../layers.js";
import { reviewForm } from "../review.js";

const LABELLED_DISTANCES = 6;

const measure = ({ metres, bearing, direction }) => distance(metres) + (direction ? ` · ${direction} ${Math.round(bearing)}°` : "");

/** Returns the bounds to show. */
function draw(map, group, { match, events, parts, distances, zones }) {
  const tint = colour(match.rule);
  const located = events.filter(({ geom }) => geom);
  // A match across the antimeridian is drawn on its first event's side.
  const side = located.length ? shape(map, located[0].geom, {}).getBounds().getCenter().lng : undefined;
  const centre = ({ geom }) => shape(map, geom, {}, side).getBounds().getCenter();
  const mark = (at, html, size) => L.marker(at, { icon: L.divIcon({ html, className: "step", iconSize: [size, size] }), keyboard: false }).addTo(group);

  for (const { geom } of zones) shape(map, geom, { ...ZONE_STYLE, weight: 2, opacity: 1, fillOpacity: 0.15, interactive: false }, side).addTo(group);
  // The straight line between an episode's first and latest events is not the way that it went.
  const outline = match.geom && (isDrawn(match.geom) || match.phase) && shape(map, match.geom, { color: tint, weight: 3 }, side).addTo(group);
  for (const pair of match.phase ? [] : distances) {
    const line = L.polyline(pair.line.map((point) => placed(map, point, side)), { color: tint, weight: 2, dashArray: "6 6" }).addTo(group);
    const middle = line.getBounds().getCenter();
    const arrow = mark(middle, h("i", { hidden: !pair.direction, style: { rotate: `${pair.bearing}deg`, background: tint } }), 14);
    arrow.bindTooltip(label(measure(pair)), { permanent: distances.length <= LABELLED_DISTANCES, className: "distance", direction: "top", offset: [0, -12] });
  }
  for (const event of located) {
    if (event.geom.type !== "Point") shape(map, event.geom, { color: tint, weight: 2 }, side).addTo(group);
    const number = h("b", { style: { background: tint } }, events.indexOf(event) + 1);
    mark(centre(event), number, 22).bindTooltip(label(`${event.type} ${namesOf(event, parts)} at ${time(event.occurred_at)}`));
  }
  const spread = L.latLngBounds(located.map(centre));
  return distances.some(({ metres }) => metres > 0) && !zones.length && !outline ? spread.pad(0.3) : group.getBounds();
}

/** Hides each label of a distance that would cover an earlier one. The list of events still tells it. */
function thinLabels(map) {
  const taken = [];
  for (const element of map.getContainer().querySelectorAll(".distance")) {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    const room = L.bounds([left, top], [right, bottom]);
    const covers = taken.some((other) => other.overlaps(room));
    element.style.visibility = covers ? "hidden" : "";
    if (!covers) taken.push(room);
  }
}

/** The reports of the match's episode, and its row if it is still open. */
function episodeEntries(id, spans) {
  const report = (span) => {
    const line = h("span.line", {}, badge(span.phase), h("span.name", {}, span.id === id ? "This match" : `Match ${span.id}`), h("time.quiet", {}, time(span.end)));
    return span.id === id ? h("div.row", {}, line) : h("a.row", { href: link("match", span.id), "data-key": span.id }, line);
  };
  return spans.some((span) => span.id !== id) && [h("h2", {}, "Its episode"), spans.filter((span) => span.id).map(report), openRows(spans.filter((span) => !span.id))];
}

/** The labels of a row pattern's rows in order, as in "a b×3 c". */
function spelling(labels) {
  const starts = labels.flatMap((label, i) => (label === labels[i - 1] ? [] : [i]));
  const times = (length) => (length > 1 ? `×${length}` : "");
  return starts.map((start, i) => labels[start] + times((starts[i + 1] ?? labels.length) - start)).join(" ");
}

const namesOf = (event, parts) => parts.flatMap(({ event_id, variable }) => (event_id === event.id && variable) || []).join(", ");

function withdrawal(withdrawn) {
  const [{ type, id, at }] = withdrawn;
  return quiet(withdrawn.length === 1 ? `Its event ${type} #${id} was withdrawn at ${time(at)}.` : `${counted(withdrawn.length, "event")} of this match were withdrawn.`);
}

function eventEntries({ match, events, parts, distances, is_pattern, corrected }) {
  const numberOf = (id) => events.findIndex((event) => event.id === id) + 1;
  const entry = (event) => {
    const roles = parts.filter(({ event_id }) => event_id === event.id);
    const names = namesOf(event, parts);
    const amendment = corrected.find(({ id, change }) => id === event.id && change === "amended");
    const facts = [
      ...(amendment ? [`Amended at ${time(amendment.at)}, after this match was found. It is shown as it is now.`] : []),
      ...roles.filter(({ zone }) => zone).map(({ zone }) => `Zone: ${zone}`),
      ...distances.filter(({ end }) => end === event.id).map((pair) => `From ${numberOf(pair.start)}: ${measure(pair)}`),
    ];
    return eventRow(event, { title: [`${numberOf(event.id)}. ${event.type} `, is_pattern && names ? h("span.badge.label", {}, names) : names, amendment && [" ", badge("amended")]], more: facts.map((fact) => quiet(fact)) });
  };
  const missing = new Set(match.event_ids).size - events.length;
  const withdrawn = corrected.filter(({ change }) => change === "withdrawn");
  const gaps = [withdrawn.length > 0 && withdrawal(withdrawn), missing > withdrawn.length && quiet(notShown(missing - withdrawn.length))];
  const few = match.phase && quiet("An episode lists only the events of its first match, of its latest, and the one that ended it.");
  const labels = is_pattern && !missing && parts.length > 0 && h("p.source", { id: "labels" }, spelling(events.map((event) => namesOf(event, parts))));
  return [h("h2", {}, is_pattern ? "Rows and their labels" : "Events"), labels, few, h("div.rows", { id: "events" }, events.map(entry)), gaps];
}

export default function match(page, written = "") {
  const { panel, signal } = page;
  if (!/^\d{1,15}$/.test(written)) return page.refuse("No such match", `A match is known by its number, and "${written}" is not one.`);
  const id = Number(written);
  document.title = `Match ${id} · cepdb`;
  const [head, cause, explanation, events, calls] = [h("div"), h("div", { id: "cause" }), h("div", { id: "reasons" }), h("div"), h("div", { id: "calls" })];
  const review = reviewForm(id, () => refresh());
  const episode = h("div", { id: "episode" });
  const [drawn, drawOpen] = [L.featureGroup().addTo(page.layer), episodeMap(page)];
  const groups = groupList(page, id, frameMembers);
  fill(panel, head, cause, review.element, groups.element, episode, explanation, events, calls);
  zonesLayer(page);
  const thin = () => thinLabels(page.map);
  page.map.on("moveend", thin);
  signal.addEventListener("abort", () => page.map.off("moveend", thin));
  let shown, told;

  function show(detail) {
    const { rule, rule_version, started_at, ended_at, detected_at, acknowledged_at, retracted_at, revised_at, phase, attrs } = detail.match;
    const mayWrite = page.health().may_write;
    review.show(detail.match, mayWrite);
    const { ending } = detail;
    const until = phase === "end" ? ending?.last_at : ended_at;
    const facts = [
      ["Began", phase && time(started_at)],
      ["Latest match", ending?.last_at && time(ending.last_at)],
      [phase === "start" ? "Had lasted" : "Lasted", until && lasted(started_at, until)],
      [phase === "start" ? "Reported" : "Ended", `${time(ended_at)} UTC`],
      ["Ended by", ending?.by],
      ["Detected", time(detected_at)],
      ["Acknowledged", acknowledged_at && time(acknowledged_at)],
      ["Note", (!mayWrite || retracted_at) && detail.match.note],
    ];
    update(
      head,
      h("div.heading", {}, dot(colour(rule)), h("h1", {}, h("a", { href: link("rule", rule), "data-key": "rule" }, rule)), phase && badge(phase), revised_at && badge("revised"), retracted_at && badge("retracted")),
      quiet(`Match ${id}, by version ${rule_version}`),
      pairs([...linked(attrs), ...facts.filter(([, value]) => value)]),
    );
    update(calls, h("h2", {}, "Action calls"), h("div.rows", {}, detail.calls.length ? detail.calls.map((call) => callRow(call, mayWrite, refresh)) : quiet("None.")));
    if (shown?.match.revised_at !== revised_at || JSON.stringify(shown.corrected) !== JSON.stringify(detail.corrected)) {
      update(events, eventEntries(detail));
      const bounds = draw(page.map, drawn.clearLayers(), detail);
      if (!shown) frameForNow(page, bounds);
      thin();
    }
    const isNews = shown?.match.retracted_at !== retracted_at || shown.match.revised_at !== revised_at;
    shown = detail;
    // The reasons may have told of this news already, and then would not be shown again.
    if (isNews && told) fill(explanation, reasons(shown, told));
    if (isNews) refreshReasons(), refreshEpisode();
    // The events as they are now cannot tell what a retracted match's group was.
    if (isNews && detail.has_groups) retracted_at ? groups.clear() : groups.load();
  }

  function frameMembers(bounds) {
    const isClearOfEdges = () => page.map.getBounds().pad(-0.1).contains(bounds);
    if (bounds.isValid() && !isClearOfEdges()) frameForNow(page, bounds.extend(drawn.getBounds()));
  }

  function showEpisode(spans) {
    update(episode, episodeEntries(id, spans));
    drawOpen(spans.filter(({ phase }) => phase === "open"));
  }

  function showReasons(answer) {
    fill(explanation, reasons(shown, (told = answer)));
    update(cause, answer.cause && retraction(answer.cause), answer.revision && revision(answer.revision));
  }
  const refresh = watch("match", () => ({ id }), show, { signal, every: 3000, failed: whenRefused((why) => page.refuse("No such match", why)) });
  const refreshEpisode = watch("episode", () => shown?.match.phase && { id }, showEpisode, { signal, every: 3000 });
  const refreshReasons = watch("reasons", () => shown && { id }, showReasons, { signal, every: 60000, failed: explainIn(explanation) });
}
