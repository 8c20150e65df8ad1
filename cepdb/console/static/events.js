// A stored event as a row that opens to its attributes.

import { badge, h, pairs } from "../shared/dom.js";
import { linkAbout } from "./address.js";
import { summary, time } from "./format.js";

const GLIMPSED_VALUES = 4;
const LONGEST_GLIMPSED = 18;

/** A few short values, by which folded rows can be told apart. */
const glimpse = (attrs) => summary(attrs.filter(([, value]) => value && value.length <= LONGEST_GLIMPSED).slice(0, GLIMPSED_VALUES));

/** Pairs in which each plain value leads to its story. */
export const linked = (attrs) =>
  attrs.map(([name, value]) => [name, /^[[{]/.test(value) ? value : h("a", { href: linkAbout([[name, value]], "story"), "data-key": `story ${name}` }, value)]);

/** `more` is shown under it, and `inside` only when it is unfolded. */
export function eventRow(event, { title = event.type, more, inside } = {}) {
  const caption = [title, " ", event.late && badge("late"), h("time.quiet", {}, ` ${time(event.occurred_at)}`), " ", h("span.quiet.glimpse", {}, glimpse(event.attrs))];
  const facts = pairs([["event id", String(event.id)], ...linked(event.attrs)]);
  const key = `event ${event.id}${event.corrected_at ?? ""}`;
  return h("div.row", { "data-key": `row of ${key}` }, h("details", { "data-key": key }, h("summary", {}, caption), facts, inside), more);
}
