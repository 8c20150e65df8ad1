// Values as people read them. All times are UTC.

import { nthColour } from "../shared/colours.js";

let ranks = new Map();

export const canonical = (name) => name.toUpperCase().replace(/[_ ]/g, "-");

/** Takes all rules in the order they were first defined. So a rule has one colour for everyone, whatever comes or goes. */
export function orderRules(names) {
  ranks = new Map(names.map((name, rank) => [canonical(name), rank]));
}

/** A rule that was defined a moment ago is taken to be the next. */
export function colour(rule) {
  const key = canonical(rule);
  if (!ranks.has(key)) ranks.set(key, ranks.size);
  return nthColour(ranks.get(key));
}

export const iso = (moment) => new Date(moment).toISOString();
export const time = (moment) => iso(moment).slice(0, 19).replace("T", " ");
export const count = new Intl.NumberFormat("en").format;
export const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
export const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const notShown = (n) => `${count(n)} more ${n === 1 ? "is" : "are"} not shown.`;
export const distance = (metres) => (metres < 1000 ? `${+metres.toPrecision(3)} m` : `${count(+(metres / 1000).toPrecision(3))} km`);
export const summary = (attrs) => attrs.map(([name, value]) => `${name} ${value}`).join(" · ");

export const lasted = (start, end) => duration((Date.parse(end) - Date.parse(start)) / 1000);

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${+(seconds / size).toFixed(1)} ${unit}`;
}
