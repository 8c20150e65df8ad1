// What the workers have counted for a rule: the events that came, how many each test let through, and the matches.

import { h, quiet } from "../shared/dom.js";
import { count } from "./format.js";

const isTotal = ({ kind }) => kind === "events" || kind === "matches";
const title = ({ kind, what }) => ({ events: `Events of type ${what}`, matches: "Matches", test: h("code", {}, what) })[kind] ?? [`The ${kind} `, h("code", {}, what), " has a value"];

function row(counted) {
  const { id, kind, passed, refused, nulls } = counted;
  const share = !isTotal(counted) && h("span.share", {}, h("i", { style: { width: `${(100 * passed) / (passed + refused + nulls || 1)}%` } }));
  const figures = isTotal(counted) ? [passed, null, null] : [passed, kind === "test" ? refused : null, nulls];
  return h("tr", { "data-key": `${kind} ${id}` }, h("th", { scope: "row" }, title(counted), share), figures.map((figure) => h("td", {}, figure !== null && count(figure))));
}

const ORDER = "The tests on one event variable are tried cheapest first, each on what the earlier ones let through. Each variable has its own tests, so two rows can read alike.";
// Rules share the nodes that do the counting, so those know no rule's names.
const NAMES = "The names are the net's, not the rule's: e is any variable that is tested alone, e1, e2 and so on are the events of a join, and other is the variable of AMONG.";
const UNCOUNTED = "Events that are read again, for since or in a repair, are not counted, nor are the matches found that way. A late event is counted once, by the tests on it alone.";

export function countTable(counts) {
  const heading = h("h2", {}, "What each test let through");
  if (!counts.length) return [heading, quiet("Nothing has been counted for this version yet. ", UNCOUNTED)];
  const columns = h("tr", {}, h("td"), ["Passed", "Failed", "NULL"].map((name) => h("th", { scope: "col" }, name)));
  const legend = [NAMES, ORDER, UNCOUNTED].map((text) => quiet(text));
  return [heading, h("table", {}, h("thead", {}, columns), h("tbody", {}, counts.map(row))), legend];
}
