// The latest events of a story, each with a button that withdraws it.

import { button, buttons, h, quiet, update } from "../shared/dom.js";
import { change } from "./api.js";
import { eventRow } from "./events.js";

const MOST_KEPT = 200;

/** `show` takes an answer of `story`, and `changed` is called after a withdrawal. */
export function reportList(changed) {
  const element = h("div", { id: "events" });
  const withdrawn = new Set();
  let [listed, latest] = [[], null];

  async function withdraw({ id, type }) {
    if (!(await change("withdraw", { id }, `${type} #${id} is withdrawn. A worker removes it and repairs the matches.`))) return;
    withdrawn.add(id);
    show(latest);
    changed();
  }

  function row(event) {
    if (withdrawn.has(event.id)) return eventRow(event, { more: quiet("Withdrawn. It is listed until a worker has removed it.") });
    const inside = [quiet("If this event is wrong, withdraw it: it is removed for good, and the matches are repaired."), buttons(button("Withdraw", () => withdraw(event)))];
    return eventRow(event, { inside: latest.may_withdraw && inside });
  }

  function show(answer) {
    const { events, types } = (latest = answer);
    const total = types.reduce((sum, type) => sum + type.total, 0);
    // Newer events do not push out one that is being read, nor those above it.
    const isPushedOut = (event) => total > events.length && !withdrawn.has(event.id) && Date.parse(event.occurred_at) <= Date.parse(events[0].occurred_at) && !events.some(({ id }) => id === event.id);
    const isBeingRead = ({ id }) => element.querySelector(`[data-key="event ${id}"]:is([open], :focus-within)`);
    const pushedOut = listed.filter(isPushedOut);
    const first = pushedOut.findIndex(isBeingRead);
    const kept = first < 0 ? [] : pushedOut.slice(first).filter((event, i) => i < MOST_KEPT || isBeingRead(event));
    listed = [...kept, ...events];
    const heading = total > events.length ? [h("h2", {}, `The latest ${events.length} events`), quiet("For earlier ones, choose a period on the timeline.")] : total > 0 && h("h2", {}, "Events");
    update(element, heading, listed.toReversed().map(row));
  }
  return { element, show, clear: () => (listed = []) };
}
