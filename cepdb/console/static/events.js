// A stored event as a row that opens to its attributes.

import { badge, folded, h, pairs } from "../shared/dom.js";
import { linkAbout } from "./address.js";
import { time } from "./format.js";

/** Pairs in which each plain value leads to its story. */
export const linked = (attrs) =>
  attrs.map(([name, value]) => [name, /^[[{]/.test(value) ? value : h("a", { href: linkAbout([[name, value]], "story"), "data-key": `story ${name}` }, value)]);

export function eventRow(event, title = event.type, ...more) {
  const caption = [`${title} `, event.late && badge("late"), h("time.quiet", {}, ` ${time(event.occurred_at)}`)];
  return h("div.row", {}, folded(caption, pairs([["event id", String(event.id)], ...linked(event.attrs)])), more);
}
