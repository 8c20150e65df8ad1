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

export function countTable(counts) {
  const heading = h("h2", {}, "What each test let through");
  if (!counts.length) return [heading, quiet("Nothing has been counted for this version yet.")];
  const columns = h("tr", {}, h("td"), ["Passed", "Failed", "NULL"].map((name) => h("th", { scope: "col" }, name)));
  const legend = quiet("A test is tried only on what the cheaper ones let through. A lone event is called e, and those of a join e1, e2 and so on. Repairs are not counted.");
  return [heading, h("table", {}, h("thead", {}, columns), h("tbody", {}, counts.map(row))), legend];
}
