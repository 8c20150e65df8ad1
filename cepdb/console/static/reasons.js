// Why a match is one, or was revised or retracted.

import { buttons, h, quiet } from "../shared/dom.js";
import { linkAbout } from "./address.js";
import { eventRow } from "./events.js";
import { count, lasted, summary, time } from "./format.js";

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

const CAUSES = {
  late: "a late event showed that this match does not hold",
  correction: "an event was corrected, and this match does not hold without that mistake",
  rewind: "the clock was set back to before this match",
  recompute: "its rule was recomputed, and no longer finds this match",
  replay: "its rule's events were run again, and no longer give this match",
};

const causeRow = (event) => (event.change ? eventRow(event, { more: quiet(`As it was before it was ${event.change} at ${time(event.corrected_at)}.`) }) : eventRow(event));

export function retraction({ retracted_at }, { kind, events, unshown }) {
  return [
    h("p.notice.warning", {}, `Retracted at ${time(retracted_at)}: ${CAUSES[kind] ?? "its cause was not recorded"}.`),
    events.length > 1 && quiet("These events were repaired together, so not each of them need be a cause."),
    events.map(causeRow),
    unshown > 0 && quiet(`${count(unshown)} more are not shown.`),
  ];
}

export function revision({ revised_at }, { events }) {
  const cause = events.length ? "No cause is recorded for a revision. These events, which came late or were corrected, can have been it:" : "No late or corrected event of its own is known. A recompute revises matches too, and so does a change to another rule's.";
  return [h("p.notice", {}, `Revised at ${time(revised_at)}: a repair changed its times, events, values or shape. Nothing was called again.`), quiet(cause), events.map(causeRow)];
}
