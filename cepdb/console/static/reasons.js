// Why a match is one, and what may lie behind its retraction.

import { buttons, h, quiet } from "../shared/dom.js";
import { linkAbout } from "./address.js";
import { eventRow } from "./events.js";
import { lasted, summary, time } from "./format.js";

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

export function suspects({ events, inside, more }) {
  const [these, are] = events.length > 1 ? ["These late events", "lie"] : ["This late event", "lies"];
  const lead = inside
    ? `${these} of its key ${are} inside the match, and came after its own events:`
    : `${these} of its key ${are} nearest before its end, and may or may not be the cause:`;
  return [
    quiet("cepdb does not record which event it was. ", events.length ? lead : "No late event of its key is stored from before its end."),
    events.map((event) => eventRow(event)),
    more && quiet("There are more."),
  ];
}
