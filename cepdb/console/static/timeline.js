// The address's period as a scale of time, with the controls that change it. `bars.js` and `lanes.js` draw on it.

import { button, fill, h } from "../shared/dom.js";
import { amend, period, query } from "./address.js";
import { iso, time } from "./format.js";
import { readTime, setTime, timeInput } from "./times.js";

const [FEWEST_STEPS, MOST_STEPS] = [20, 130];
const STEP_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const ORIGIN = Date.UTC(2000, 0, 1); // Where the server starts counting bars.
const [FIRST_TIME, LAST_TIME] = ["0001-01-02", "9999-12-30"].map(Date.parse);
const DRAG_PIXELS = 4;

const floorTo = (step, moment) => ORIGIN + step * Math.floor((moment - ORIGIN) / step);

/** From `start` to just before `end`, in milliseconds. An end that the period leaves open goes where the content ends. */
function scaleOver(moments) {
  const { since, until } = period();
  const [from, to] = [since && Date.parse(since), until && Date.parse(until)];
  const known = [...moments.filter((at) => at >= (from ?? at) && at <= (to ?? at)), from ?? [], to ?? []].flat();
  if (!known.length || (since && until && from > to)) return null;
  const [first, last] = [Math.min(...known), Math.max(...known)];
  const least = (last - first) / 1000 / MOST_STEPS;
  const step = 1000 * (STEP_SECONDS.find((seconds) => seconds >= least) ?? 86400 * Math.ceil(least / 86400));
  const start = from ?? Math.min(floorTo(step, first), until ? to + 1 - FEWEST_STEPS * step : Infinity);
  const end = until ? to + 1 : Math.max(floorTo(step, last) + step, start + FEWEST_STEPS * step);
  return { start, end, step, share: (moment) => (moment - start) / (end - start) };
}

function zoomTo(start, end) {
  const written = (moment) => iso(Math.min(LAST_TIME, Math.max(FIRST_TIME, moment))).slice(0, 19);
  amend({ from: written(start), to: written(Math.max(start, end - 1)) });
}

function periodFields({ follow }) {
  const [from, to] = ["From", "To"].map((name) => Object.assign(timeInput(name), { ariaLabel: `${name} (UTC)` }));
  function onchange() {
    for (const input of [from, to]) setTime(input, input.value);
    if (!from.reportValidity() || !to.reportValidity()) return;
    if (Date.parse(readTime(from.value)) > Date.parse(readTime(to.value, true))) return to.setCustomValidity("The period ends before it starts."), to.reportValidity();
    amend({ from: from.value.trim().replace(" ", "T") || null, to: to.value.trim().replace(" ", "T") || null });
  }
  const shown = {};
  /** Only an end that the address has changed, since the other may be half typed. */
  function show() {
    for (const [name, input] of Object.entries({ from, to })) {
      const text = query().get(name)?.replace(/(?<=\d)T/, " ") ?? "";
      if (text !== shown[name] || document.activeElement !== input) setTime(input, (shown[name] = text));
    }
  }
  show();
  follow(show);
  return { from, to, element: h("span.line.period", { onchange }, from, "–", to) };
}

/** `draw(scale)` is called whenever the scale may have changed. */
export function timeline(page, draw) {
  let scale, anchor;
  let moments = [];
  const [content, axis, caption] = [h("div"), h("div.axis.quiet"), h("span.name.quiet", { id: "caption" })];
  const brush = h("div.brush", { hidden: true });
  const plot = h("div.plot", { onpointerdown: ({ clientX }) => (anchor = clientX), onpointermove: drag, onpointerup: release, onpointercancel: release }, content, brush);

  /** Moves each end by a share of the period. */
  const mover = (text, title, byStart, byEnd) => {
    const by = (share) => 1000 * Math.sign(share) * Math.ceil((Math.abs(share) * (scale.end - scale.start)) / 1000);
    return button(text, () => zoomTo(scale.start + by(byStart), scale.end + by(byEnd)), { title, "aria-label": title });
  };
  const movers = [mover("‹", "Earlier", -0.5, -0.5), mover("−", "Longer period", -0.5, 0.5), mover("+", "Shorter period", 0.25, -0.25), mover("›", "Later", 0.5, 0.5)];
  const reset = button("All times", () => amend({ from: null, to: null }));
  const { from, to, element: fields } = periodFields(page);
  const controls = h("span.line.controls", {}, fields, h("span.line", {}, movers, reset));
  fill(page.dock, h("div.heading", {}, h("h2", {}, "Timeline"), caption, controls), plot, axis);

  /** The whole steps that lie under a drag. */
  function dragged({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    const moment = (x) => floorTo(scale.step, scale.start + ((x - left) / width) * (scale.end - scale.start));
    return [Math.max(scale.start, moment(Math.min(anchor, clientX))), Math.min(scale.end, moment(Math.max(anchor, clientX)) + scale.step)];
  }

  function drag(event) {
    if (!event.buttons) anchor = null;
    if (!scale || anchor == null || (brush.hidden && Math.abs(event.clientX - anchor) < DRAG_PIXELS)) return;
    plot.setPointerCapture(event.pointerId); // Not at the press, which may be a click on a mark.
    const [low, high] = dragged(event).map(scale.share);
    Object.assign(brush.style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
    brush.hidden = false;
  }

  function release(event) {
    if (!brush.hidden && event.type === "pointerup") zoomTo(...dragged(event));
    [anchor, brush.hidden] = [null, true];
  }

  function rescale() {
    scale = scaleOver(moments);
    reset.disabled = !query().has("from") && !query().has("to");
    for (const control of movers) control.disabled = !scale;
    [from.placeholder, to.placeholder] = scale ? [time(scale.start), time(scale.end - 1)] : ["From", "To"];
    const length = scale && scale.end - scale.start;
    const [first, last] = length > 5 * 864e5 ? [0, 10] : length > 864e5 ? [5, 16] : [11, scale?.step < 15000 ? 19 : 16];
    const tick = (quarter) => time(scale.start + (length * quarter) / 4).slice(first, last);
    fill(axis, scale && [0, 1, 2, 3, 4].map((quarter) => h("span", {}, tick(quarter))));
    draw(scale);
  }

  page.follow(rescale);
  queueMicrotask(rescale);
  /** `cover` takes the times that the content reaches to. */
  return { content, caption, cover: (times) => ((moments = times), rescale()) };
}
