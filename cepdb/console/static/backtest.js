// The editor's backtest: a draft tried on the stored events, with its matches on the map.

import { buttons, field, fill, folded, form, h, quiet } from "../shared/dom.js";
import { frame, label } from "../shared/map.js";
import { shape } from "../shared/shapes.js";
import { ask } from "./api.js";
import { counted, summary, time } from "./format.js";
import { readTime, setTime, timeInput } from "./times.js";

const FOUND_STYLE = { color: "#fbbf24", weight: 2, fillOpacity: 0.6 };
const OPEN_STYLE = { ...FOUND_STYLE, dashArray: "5 4", fillOpacity: 0 };
const LISTED = 50;

const describe = ({ started_at, ended_at, phase, attrs }) => `${time(ended_at)} ${phase ? `${phase}, began ${time(started_at)} · ` : ""}${summary(attrs)}`;

function tally(matches, more) {
  const { start = [], end = [], open = [] } = Object.groupBy(matches, ({ phase }) => phase);
  const phases = start.length > 0 && end.length > 0 ? ` (${counted(start.length, "start")}, ${counted(end.length, "end")})` : "";
  const [ofMatches, ofOpen] = more ? (open.length ? ["", "more than "] : ["More than ", ""]) : ["", ""];
  const unended = open.length ? `, and ${ofOpen}${counted(open.length, "episode")} still open,` : "";
  return `${ofMatches}${counted(matches.length - open.length, "match", "matches")}${phases}${unended}`;
}

/** `clear` takes away the results, and abandons a run that has none yet. */
export function backtestForm({ map, layer, signal }, draft) {
  const [from, to] = [timeInput("The first event"), timeInput("Now")];
  const [hint, results] = [h("div"), h("div", { id: "backtest", "aria-live": "polite" })];
  const found = L.featureGroup().addTo(layer);
  let running;

  function clear() {
    running?.abort();
    fill(results);
    found.clearLayers();
    delete map.getContainer().dataset.backtested;
  }

  async function run() {
    clear();
    const stale = AbortSignal.any([signal, (running = new AbortController()).signal]);
    const [start, end] = [readTime(from.value), readTime(to.value, true)];
    fill(results, quiet("Running…"));
    try {
      const { matches, more, unread } = await ask("backtest", { cdl: draft().cdl, start, end }, stale);
      for (const match of matches.filter(({ geom }) => geom)) shape(map, match.geom, match.phase === "open" ? OPEN_STYLE : FOUND_STYLE).bindTooltip(() => label(describe(match))).addTo(found);
      map.getContainer().dataset.backtested = found.getLayers().length;
      frame(map, found.getBounds(), 30);
      const among = start || end ? `the events${start ? ` from ${time(start)}` : ""}${end ? ` to ${time(end)}` : ""}` : "all stored events";
      const listed = folded(matches.length > LISTED ? `The first ${LISTED}` : "List", matches.slice(0, LISTED).map((match) => quiet(describe(match))));
      // With a table's rows unread, a count of none would pass for a verdict on the rule.
      const outcome = (matches.length > 0 || !unread.length) && h("p.notice", {}, `${tally(matches, more)} among ${among}. Nothing was stored.`);
      fill(results, unread.map((sentence) => h("p.notice.warning", {}, sentence)), outcome, matches.length > 0 && listed);
    } catch (error) {
      if (!stale.aborted) fill(results, h("pre.notice.bad", {}, error.message));
    }
  }

  function suggest(start) {
    if (!start || from.value) return;
    setTime(from, time(start));
    fill(hint, quiet("There are many events, so this leaves out the older ones. Clear From to try them all."));
  }
  ask("backtest_start", {}, signal).then(suggest, () => {});

  const period = h("div.halves", { oninput: () => (clear(), fill(hint)) }, field("From (UTC)", from), field("To (UTC)", to));
  return { element: [form(run, period, hint, buttons(h("button", {}, "Backtest"))), results], clear };
}
