// The story of one ship or case: its track, and its events, matches and episodes on one timeline.

import { TRACK } from "../../shared/colours.js";
import { buttons, dot, fill, h, quiet, update } from "../../shared/dom.js";
import { drawTracks } from "../../shared/shapes.js";
import { attributes, chosen, link, linkAbout, rephrase } from "../address.js";
import { watch } from "../api.js";
import { episodeLanes, episodesLayer, openRows } from "../episodes.js";
import { colour, count, counted, summary, time } from "../format.js";
import { laneTimeline } from "../lanes.js";
import { frameForNow, matchesLayer, zonesLayer } from "../layers.js";
import { matchList } from "../matches.js";
import { reportList } from "../reports.js";

const eventLane = ({ type, total, seconds }) => ({ title: `${type} · ${count(total)}`, marks: seconds.map((at) => ({ start: 1000 * at, colour: TRACK })) });

function ruleLane(rule, spans) {
  const mark = ({ id, start, end }) => {
    const title = `${rule}, ${start === end ? "" : `${time(start)} to `}${time(end)}`;
    return { start: Date.parse(start), end: Date.parse(end), colour: colour(rule), title, href: link("match", id) };
  };
  return { title: [dot(colour(rule)), `${rule} · ${count(spans.length)}`], marks: spans.map(mark) };
}

export default function story(page) {
  const { panel, map, signal } = page;
  if (!attributes().length) return page.refuse("No such page", "A story is of one value of an attribute. Find one in the overview.");
  const [head, open, reports] = [h("div"), h("div", { id: "open" }), reportList(() => refresh())];
  const showLanes = laneTimeline(page);
  const track = L.featureGroup().addTo(page.layer);
  let framed, tally;
  let [lanes, stacks] = [[], []];
  zonesLayer(page);
  matchesLayer(page, chosen);
  episodesLayer(page, chosen, showEpisodes);
  fill(panel, head, open, matchList(page, chosen), reports.element);

  function showEpisodes(answer) {
    const unended = answer.episodes.filter(({ phase }) => phase === "open");
    update(open, unended.length > 0 && [h("h2", {}, "Open now"), openRows(unended)]);
    stacks = episodeLanes(map, answer);
    showLanes([...lanes, ...stacks], tally);
  }

  function show(answer, asked) {
    const { types, runs, spans, more, instead } = answer;
    if (instead) return JSON.stringify(asked.chosen) === JSON.stringify(chosen()) && rephrase(Object.entries(instead));
    const attrs = Object.entries(asked.chosen.attrs);
    const total = types.reduce((sum, type) => sum + type.total, 0);
    tally = `${counted(total, "event")} · ${more ? "the latest " : ""}${counted(spans.length, "match", "matches")}`;
    const byRule = Map.groupBy(spans.filter(({ phase }) => !phase), ({ rule }) => rule);
    document.title = `${summary(attrs)} · cepdb`;
    update(
      head,
      quiet("The story of"),
      h("h1", {}, summary(attrs)),
      !total && h("p.notice", {}, `No event of this period has ${summary(attrs)}.`, spans.length > 0 && " For a track, open a match and choose an attribute of its event."),
      buttons(h("a.button", { href: linkAbout(attrs), "data-key": "overview" }, "Filter the overview")),
    );
    lanes = [...types.map(eventLane), ...[...byRule.keys()].sort().map((rule) => ruleLane(rule, byRule.get(rule)))];
    showLanes([...lanes, ...stacks], tally);
    reports.show(answer);
    track.clearLayers().addLayer(drawTracks(map, runs.map(({ line }) => line), { weight: 2.5, opacity: 1 })).bringToBack();
    map.getContainer().dataset.tracks = runs.length;
    if (framed !== (framed = summary(attrs))) frameForNow(page, track.getBounds(), 40);
  }
  const refresh = watch("story", () => ({ chosen: chosen() }), show, { signal, every: 3000 });
  page.follow(() => attributes().length || page.reopen(), reports.clear, refresh);
}
