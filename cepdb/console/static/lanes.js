// A timeline with a lane for each kind of thing. A mark is a moment, or a bar if it has an end.

import { fill, h, update } from "../shared/dom.js";
import { timeline } from "./timeline.js";

const STACK_PIXELS = 48;

const endOf = ({ start, end }) => end ?? start;
const isOpen = (mark) => mark["data-phase"] === "open";

/** The row of each mark: the first that is free. */
function rowsOf(marks, gap) {
  const [ends, rows] = [[], new Map()];
  for (const mark of marks.toSorted((a, b) => a.start - b.start)) {
    const row = [...ends, -Infinity].findIndex((end) => end + gap < mark.start);
    ends[row] = isOpen(mark) ? Infinity : endOf(mark);
    rows.set(mark, row);
  }
  return rows;
}

export function laneRow(scale, { title, marks, isStacked }) {
  const percent = (moment) => Math.round(1000 * Math.min(1, Math.max(0, scale.share(moment)))) / 10;
  const inside = marks.filter((mark) => (endOf(mark) >= scale.start || isOpen(mark)) && mark.start < scale.end);
  // Of marks that would cover each other exactly, the last is drawn.
  const apart = new Map(inside.map((mark) => [`${percent(mark.start)} ${percent(endOf(mark))}`, mark]));
  const rows = rowsOf(isStacked ? inside : [], (scale.end - scale.start) / 200);
  const depth = 1 + Math.max(0, ...rows.values());
  const pitch = Math.min(14, Math.max(2, Math.floor(STACK_PIXELS / depth)));
  const drawn = (isStacked ? inside : [...apart.values()]).map((mark) => {
    const { start, end = start, colour, ...attributes } = mark;
    const style = { left: `${percent(start)}%`, width: `${percent(end) - percent(start)}%`, "--tone": colour ?? "", "--row": rows.get(mark) ?? "" };
    // The panel lists the same, and is the way by keyboard.
    return h(attributes.href || attributes.onclick ? "a.mark" : "i.mark", { ...attributes, style, tabindex: -1 });
  });
  const style = { "--pitch": `${pitch}px`, "--depth": depth };
  return h(isStacked ? "div.lane.stacked" : "div.lane", { style }, h("span.line.quiet", {}, title), h("div", {}, drawn));
}

/** The first and the last moment of each lane. */
export function extents(lanes) {
  const extent = ({ marks }) => marks.reduce(([first, last], mark) => [Math.min(first, mark.start), Math.max(last, endOf(mark))], [Infinity, -Infinity]);
  return lanes.flatMap(extent).filter(Number.isFinite);
}

/**
 * Returns a function that shows lanes under a caption. A lane is `{title, marks}`, and if it `isStacked`, marks that
 * overlap lie above each other. A mark has a `start` in milliseconds, perhaps an `end` and a `colour`, and the attributes of its element.
 */
export function laneTimeline(page) {
  let lanes = [];
  const { content, caption, cover } = timeline(page, (scale) => update(content, scale && lanes.map((lane) => laneRow(scale, lane))));
  content.className = "lanes";
  return (latest, text) => {
    lanes = latest;
    fill(caption, text);
    cover(extents(lanes));
  };
}
