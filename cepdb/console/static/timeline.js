// Matches over time, as stacked bars. Dragging over them, or moving the two sliders, chooses a period.

import { watch } from "./api.js";
import { button, fill, h, svg } from "./dom.js";
import { colour, counted, duration, iso, time } from "./format.js";

const MOST_BARS = 130;
const BAR_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const ORIGIN = Date.UTC(2000, 0, 1); // Where the server starts counting bars.

/** The server counts in microseconds, and includes both ends. */
const lastBefore = (moment) => iso(moment - 1).replace("Z", "999Z");

function scaleOver(first, last) {
  const least = (last - first) / 1000 / MOST_BARS;
  const step = 1000 * (BAR_SECONDS.find((seconds) => seconds >= least) ?? 86400 * Math.ceil(least / 86400));
  const start = ORIGIN + step * Math.floor((first - ORIGIN) / step);
  return { start, step, bars: Math.max(20, Math.floor((last - start) / step) + 1) };
}

export function timeline({ dock, signal }, chosen, changed) {
  let scale, since, until, grip;
  let bars = [];
  const moment = (index) => scale.start + index * scale.step;
  const index = (at) => Math.min(scale.bars, Math.max(0, Math.round((at - scale.start) / scale.step)));
  const ends = () => [since == null ? 0 : index(since), until == null ? scale.bars : index(until)];

  const chart = svg("svg", { class: "bars", preserveAspectRatio: "none", "aria-hidden": "true" });
  const brush = h("div.brush");
  const plot = h("div.plot", { onpointerdown: press, onpointermove: drag, onlostpointercapture: () => (grip = null) }, chart, brush);
  const slider = (label, oninput) => h("input", { type: "range", min: 0, "aria-label": label, oninput });
  const from = slider("From", () => choose(Math.min(+from.value, ends()[1] - 1), ends()[1]));
  const to = slider("Until", () => choose(ends()[0], Math.max(+to.value, ends()[0] + 1)));
  const reset = button("All times", () => (choose(0, scale.bars), from.focus()), { hidden: true });
  const [caption, axis] = [h("span.name.quiet", {}, "No matches yet."), h("div.axis.quiet")];
  const figure = h("div.timeline", { hidden: true }, plot, h("div.sliders", {}, from, to), axis);
  fill(dock, h("div.heading", {}, h("h2", {}, "Timeline"), caption, reset), figure);

  function barAt({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    return Math.min(scale.bars - 1, Math.max(0, Math.floor(((clientX - left) / width) * scale.bars)));
  }

  /** A press inside the chosen period slides it. Anywhere else it starts a new one. */
  function press(event) {
    const [at, [low, high]] = [barAt(event), ends()];
    grip = !reset.hidden && at >= low && at < high ? { offset: at - low, width: high - low } : { anchor: at };
    plot.setPointerCapture(event.pointerId);
    drag(event);
  }

  function drag(event) {
    if (!grip) return;
    const at = barAt(event);
    if (!grip.width) return choose(Math.min(at, grip.anchor), Math.max(at, grip.anchor) + 1);
    const low = Math.min(scale.bars - grip.width, Math.max(0, at - grip.offset));
    choose(low, low + grip.width);
  }

  /** An end that is left at the edge stays open, so that new matches keep coming. */
  function choose(low, high) {
    since = low > 0 ? moment(low) : null;
    until = high < scale.bars ? moment(high) : null;
    drawPeriod();
    changed();
  }

  function drawPeriod() {
    const [low, high] = ends();
    for (const [input, value] of [[from, low], [to, high]]) {
      Object.assign(input, { max: scale.bars, value }).setAttribute("aria-valuetext", time(moment(value)));
    }
    reset.hidden = brush.hidden = since == null && until == null;
    Object.assign(brush.style, { left: `${(100 * low) / scale.bars}%`, width: `${(100 * (high - low)) / scale.bars}%` });
    const inside = bars.filter(({ start }) => index(Date.parse(start)) >= low && index(Date.parse(start)) < high);
    const total = inside.reduce((sum, bar) => sum + bar.matches, 0);
    caption.textContent = `${counted(total, "match", "matches")} from ${time(moment(low))} to ${time(moment(high))} UTC · ${duration(scale.step / 1000)} a bar`;
  }

  function draw() {
    const heights = new Map();
    const blocks = bars.map(({ start, rule, matches }) => {
      const x = index(Date.parse(start));
      heights.set(x, (heights.get(x) ?? 0) + matches);
      return svg("rect", { x: x + 0.1, width: 0.8, y: -heights.get(x), height: matches, fill: colour(rule) });
    });
    const top = Math.max(1, ...heights.values());
    chart.setAttribute("viewBox", `0 ${-top} ${scale.bars} ${top}`);
    fill(chart, blocks);
    const [start, end] = scale.bars * scale.step > 2 * 864e5 ? [0, 10] : [11, scale.step < 15000 ? 19 : 16];
    fill(axis, [0, 1, 2, 3, 4].map((quarter) => h("span", {}, time(moment((scale.bars * quarter) / 4)).slice(start, end))));
    drawPeriod();
  }

  const question = () => scale && { chosen: { ...chosen(), since: iso(moment(0)), until: lastBefore(moment(scale.bars)) }, seconds: scale.step / 1000 };
  const refresh = watch("timeline", question, (answer) => ((bars = answer), draw()), { signal });
  return {
    refresh,
    period: () => ({ since: since == null ? null : iso(since), until: until == null ? null : lastBefore(until) }),
    cover(first, last) {
      scale = scaleOver(first, last);
      figure.hidden = false;
      if (bars.length) draw();
      refresh();
    },
  };
}
