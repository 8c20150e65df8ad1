// Why a match is one, or was revised or retracted.

import { buttons, folded, h, quiet } from "../shared/dom.js";
import { linkAbout } from "./address.js";
import { eventRow } from "./events.js";
import { lasted, notShown, summary, time } from "./format.js";

function absence({ types, is_any, start, end }, key) {
  const what = `No ${types.includes("*") ? "event" : types.join(" or ")}${key.length ? ` with ${summary(key)}` : ""}${is_any ? "" : " that would block it"} came`;
  const length = start && end && `: ${lasted(start, end)}`;
  const stretch = start && end ? `between ${time(start)} and ${time(end)}` : start ? `in its stretch from ${time(start)}` : end ? `in its stretch up to ${time(end)}` : "in its stretch";
  return h("p.notice", {}, `${what} ${stretch}`, length, ".");
}

export function reasons({ match, source, absences }, { key }) {
  const action = (text, ...parts) => h("a.button", { href: linkAbout(key, ...parts) }, text);
  return [
    h("h2", {}, match.retracted_at ? "The rule that found it" : "Why it is a match"),
    h("pre.source", {}, source.trim()),
    absences.map((each) => absence(each, key)),
    key.length > 0 && buttons(action(`Story of ${summary(key)}`, "story"), action("Step by step", "why", match.rule)),
  ];
}

const RETRACTED = {
  late: "a late event showed that this match does not hold",
  correction: "an event was corrected, and this match does not hold without that mistake",
  rewind: "the clock was set back to before this match",
  recompute: "its rule was recomputed, and no longer finds this match",
  replay: "its rule's events were run again, and no longer give this match",
};

const REVISED = {
  late: "a late event changed this match",
  correction: "an event was corrected, which changed this match",
  recompute: "its rule was recomputed, which changed this match",
  replay: "its rule's events were run again, which changed this match",
};

const MOST_UNFOLDED = 3;
const UNRECORDED = "its cause was not recorded";

const causeRow = (event) => (event.change ? eventRow(event, { more: quiet(`As it was before it was ${event.change} at ${time(event.corrected_at)}.`) }) : eventRow(event));

/** Many are folded, so that they do not push the note and the buttons out of sight. */
function causeRows({ events, unshown }) {
  const rows = [
    events.length > 1 && quiet("These events were repaired together, so some may have had no effect on this match."),
    events.map(causeRow),
    unshown > 0 && quiet(notShown(unshown)),
  ];
  return events.length > MOST_UNFOLDED ? folded(`${events.length} events of that repair`, rows) : rows;
}

export const retraction = (cause) => [h("p.notice.warning", {}, `Retracted at ${time(cause.at)}: ${RETRACTED[cause.kind] ?? UNRECORDED}.`), causeRows(cause)];

export const revision = (cause) => [h("p.notice", {}, `Revised at ${time(cause.at)}: ${REVISED[cause.kind] ?? UNRECORDED}. Nothing was called again.`), causeRows(cause)];
