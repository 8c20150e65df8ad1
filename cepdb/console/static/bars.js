// The timeline of the overview: the chosen matches as stacked bars, over any lanes.

import { fill, h, svg, update } from "../shared/dom.js";
import { chosen } from "./address.js";
import { watch } from "./api.js";
import { colour, counted, duration, iso } from "./format.js";
import { extents, laneRow } from "./lanes.js";
import { timeline } from "./timeline.js";

/** Returns a function that takes the times which the matches reach to, and the lanes. */
export function barTimeline(page) {
  let scale;
  let lanes = [];
  const [chart, below] = [h("div.chart"), h("div.lanes")];
  const { content, caption, cover } = timeline(page, (latest) => {
    scale = latest;
    scale ? refresh() : show([]);
    update(below, scale && lanes.map((lane) => laneRow(scale, lane)));
  });
  fill(content, chart, below);

  function show(bars, asked) {
    const heights = new Map();
    const [first, last] = [asked?.chosen.since, asked?.chosen.until].map(Date.parse);
    const steps = (milliseconds) => milliseconds / 1000 / asked?.seconds || 0;
    const blocks = bars.map(({ start, rule, matches }) => {
      heights.set(start, (heights.get(start) ?? 0) + matches);
      return svg("rect", { x: steps(Date.parse(start) - first) + 0.1, width: 0.8, y: -heights.get(start), height: matches, fill: colour(rule) });
    });
    const top = Math.max(1, ...heights.values());
    fill(chart, svg("svg", { class: "bars", viewBox: `0 ${-top} ${steps(last + 1 - first)} ${top}`, preserveAspectRatio: "none", "aria-hidden": "true" }, blocks));
    const total = bars.reduce((sum, bar) => sum + bar.matches, 0);
    fill(caption, counted(total, "match", "matches"), total > 0 && ` · ${duration(asked.seconds)} a bar`);
  }

  // The server counts in microseconds, and includes both ends.
  const question = () => scale && { chosen: { ...chosen(), since: iso(scale.start), until: iso(scale.end - 1).replace("Z", "999Z") }, seconds: scale.step / 1000 };
  const refresh = watch("timeline", question, (bars, asked) => scale && show(bars, asked), { signal: page.signal });
  return (times, latest) => ((lanes = latest), cover([...times, ...extents(lanes)]));
}
