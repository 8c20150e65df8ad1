// Why a rule did or did not fire for one key, as a timeline with a lane for each kind of step.

import { badge, buttons, field, fill, folded, form, h, quiet } from "../../shared/dom.js";
import { amend, asQuery, attributes, link, period } from "../address.js";
import { ask } from "../api.js";
import { episodeLanes, episodesLayer } from "../episodes.js";
import { count, counted, time } from "../format.js";
import { laneTimeline } from "../lanes.js";
import { matchesLayer, tracksLayer, zonesLayer } from "../layers.js";

const stepRow = ({ at, what, text }) => h("div.row", { tabindex: -1 }, h("span.line", {}, h("time.name.quiet", {}, time(at)), badge(what)), h("p", {}, text));

const [CYCLE, FEWEST_FOLDED] = [4, 3];
const NEVER_FOLDED = ["matched", "stored", "amended", "withdrawn"];

/** Runs of steps. A step `repeats` if, but for its numbers, it reads like one of the few before it. The last never does. */
function runsOf(steps) {
  const shapes = steps.map(({ text }) => text.replace(/-?\d[\d.,]*/g, "0"));
  const runs = [];
  steps.forEach((step, i) => {
    const repeats = i < steps.length - 1 && !NEVER_FOLDED.includes(step.what) && shapes.slice(Math.max(0, i - CYCLE), i).includes(shapes[i]);
    if (runs.at(-1)?.repeats !== repeats) runs.push({ repeats, steps: [] });
    runs.at(-1).steps.push(step);
  });
  return runs;
}

function reveal(row) {
  row.closest("details")?.setAttribute("open", "");
  row.focus();
}

export default async function why(page, name = "") {
  const { panel, signal } = page;
  document.title = `Why not? ${name} · cepdb`;
  const names = await page.need("No such rule", "key_fields", { name });
  if (signal.aborted) return;
  const inputs = names.map(() => h("input", { required: true, autocapitalize: "off" }));
  const answer = h("div.rows", { id: "steps", "aria-live": "polite" });
  const showLanes = laneTimeline(page);
  const given = () => names.map((key) => [key, attributes().find(([other]) => other.toLowerCase() === key.toLowerCase())?.[1]]);
  const isGiven = () => given().every(([, value]) => value !== undefined);
  const attrs = () => (isGiven() ? Object.fromEntries(given()) : null);
  let asking, tally;
  let [lanes, stacks] = [[], []];
  fill(
    panel,
    h("h1", {}, "Why not?"),
    quiet("What ", h("a", { href: link("rule", name) }, name), names.length ? " did with the events of one key." : " did with its events. It has no key."),
    form(submit, names.map((key, i) => field(key, inputs[i])), buttons(h("button.primary", {}, "Explain"))),
    answer,
  );
  if (!isGiven()) inputs[0]?.focus(); // On a phone, the keyboard would cover the answer.
  zonesLayer(page);
  tracksLayer(page, () => ({ ...period(), attrs: attrs() }));
  const ofKey = () => ({ ...period(), attrs: attrs(), rule: name });
  matchesLayer(page, ofKey);
  episodesLayer(page, ofKey, (found) => ((stacks = episodeLanes(page.map, found)), showLanes([...stacks, ...lanes], tally)));
  page.follow(explain);
  if (names.length) explain();

  function submit() {
    const before = location.hash;
    amend(asQuery(names.map((key, i) => [key, inputs[i].value.trim()])));
    if (location.hash === before) explain();
  }

  async function explain() {
    asking?.abort();
    const stale = AbortSignal.any([signal, (asking = new AbortController()).signal]);
    given().forEach(([, value], i) => value === undefined || (inputs[i].value = value));
    [lanes, tally] = [[], null];
    showLanes(stacks);
    if (!isGiven()) return fill(answer);
    fill(answer, quiet("Replaying…"));
    try {
      const { since: start, until: end } = period();
      show(await ask("why", { name, key: attrs(), start, end }, stale));
    } catch (error) {
      if (!stale.aborted) fill(answer, h("p.notice.bad", {}, error.message));
    }
  }

  function show({ steps: all, total }) {
    const [notes, steps] = [true, false].map((isNote) => all.filter(({ what }) => (what === "note") === isNote));
    const rows = new Map(steps.map((step) => [step, stepRow(step)]));
    const cut = total > all.length && quiet(`The last ${count(steps.length)} of ${count(total - notes.length)} steps. Choose a period for earlier ones.`);
    const entry = ({ repeats, steps: run }) => {
      const listed = run.map((step) => rows.get(step));
      return repeats && run.length >= FEWEST_FOLDED ? folded(`${count(run.length)} more steps like these, up to ${time(run.at(-1).at)}`, listed) : listed;
    };
    fill(answer, notes.map(({ text }) => h("p.notice", {}, text)), cut, runsOf(steps).map(entry));
    const mark = (step) => ({ start: Date.parse(step.at), "data-status": step.what, title: `${time(step.at)} ${step.text}`, onclick: () => reveal(rows.get(step)) });
    lanes = [...Map.groupBy(steps, ({ what }) => what)].map(([what, alike]) => ({ title: what, marks: alike.map(mark) }));
    showLanes([...stacks, ...lanes], (tally = counted(steps.length, "step")));
  }
}
