// A timeline with a lane for each kind of thing. A mark is a moment, or a bar if it has an end.

import { fill, h } from "../shared/dom.js";
import { timeline } from "./timeline.js";

const endOf = ({ start, end }) => end ?? start;

function laneRow(scale, { title, marks }) {
  const percent = (moment) => Math.round(1000 * Math.min(1, Math.max(0, scale.share(moment)))) / 10;
  const inside = marks.filter((mark) => endOf(mark) >= scale.start && mark.start < scale.end);
  // Of marks that would cover each other exactly, the last is drawn.
  const apart = new Map(inside.map((mark) => [`${percent(mark.start)} ${percent(endOf(mark))}`, mark]));
  const drawn = [...apart.values()].map(({ start, end = start, colour, ...attributes }) => {
    const style = { left: `${percent(start)}%`, width: `${percent(end) - percent(start)}%`, background: colour };
    // The panel lists the same, and is the way by keyboard.
    return h(attributes.href || attributes.onclick ? "a.mark" : "i.mark", { ...attributes, style, tabindex: -1 });
  });
  return h("div.lane", {}, h("span.line.quiet", {}, title), h("div", {}, drawn));
}

/**
 * Returns a function that shows lanes under a caption. A lane is `{title, marks}`. A mark has a `start` in milliseconds,
 * perhaps an `end` and a `colour`, and the attributes of its element.
 */
export function laneTimeline(page) {
  let lanes = [];
  const { content, caption, cover } = timeline(page, (scale) => fill(content, scale && lanes.map((lane) => laneRow(scale, lane))));
  content.className = "lanes";
  return (latest, text) => {
    lanes = latest;
    fill(caption, text);
    const extent = ({ marks }) => marks.reduce(([first, last], mark) => [Math.min(first, mark.start), Math.max(last, endOf(mark))], [Infinity, -Infinity]);
    cover(lanes.flatMap(extent).filter(Number.isFinite));
  };
}
