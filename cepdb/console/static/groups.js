// Who was in the groups of a match of a rule with AMONG. Each member leads to its story, and is a ring on the map.

import { button, buttons, fill, h, quiet } from "../shared/dom.js";
import { label } from "../shared/map.js";
import { shape } from "../shared/shapes.js";
import { linkAbout } from "./address.js";
import { ask } from "./api.js";
import { counted, notShown, summary, time } from "./format.js";

const MEMBER_STYLE = { color: "#ffffff", weight: 1.5, opacity: 0.9, fillOpacity: 0.15, radius: 14 };

function memberRow({ key, about, at }) {
  const line = h("span.line", {}, h("span.name", {}, summary(key)), h("time.quiet", {}, time(at)));
  return h("a.row", { href: linkAbout(key, "story") }, line, about.length > 0 && quiet(summary(about)));
}

/** An episode has a group at its first match and one at its latest. If they hold the same keys, only the latest is listed. */
function entries(groups) {
  const byVariable = Map.groupBy(groups, ({ variable }) => variable);
  const keysOf = ({ members, size }) => JSON.stringify([size, members.map(({ key }) => key)]);
  return [...byVariable].map(([variable, own]) =>
    [...Map.groupBy(own, keysOf).values()].map((alike) => {
      const { size, members } = alike.at(-1);
      const times = alike.map(({ at }, i) => [i ? " and at " : " at ", h("time", {}, time(at))]);
      const caption = [byVariable.size > 1 && `Group ${variable}: `, counted(size, "member"), times];
      return [h("p.members", {}, caption), h("div.rows", {}, members.map(memberRow)), size > members.length && quiet(notShown(size - members.length))];
    }),
  );
}

/** `load` asks anew, `clear` takes all away, and `drawn` is given the bounds of the members' rings. */
export function groupList({ map, layer, signal }, id, drawn) {
  const element = h("div", { id: "groups" });
  const rings = L.featureGroup().addTo(layer);
  const say = (...content) => fill(element, h("h2", {}, "Who was in the group"), content);
  let asking;

  function clear() {
    asking?.abort();
    fill(element);
    rings.clearLayers();
  }

  function show(groups) {
    if (!groups) return say(quiet("For this rule, finding the members takes a replay of all the stored events."), buttons(button("Find the members", () => load(true))));
    if (!groups.length) return say(quiet("The members cannot be told: the events and zones that are stored now do not give this match's group."));
    say(entries(groups), quiet("Members are worked out from the events, zones and lookups that are stored now."));
    for (const { key, about, at, geom } of groups.flatMap(({ members }) => members).filter((member) => member.geom)) {
      shape(map, geom, MEMBER_STYLE).bindTooltip(() => label(`${summary([...key, ...about])} at ${time(at)}`)).addTo(rings);
    }
    map.getContainer().dataset.members = rings.getLayers().length;
    drawn(rings.getBounds());
  }

  async function load(patiently = false) {
    clear();
    const stale = AbortSignal.any([signal, (asking = new AbortController()).signal]);
    say(quiet("Finding the members…"));
    try {
      show(await ask("groups", { id, patiently }, stale));
    } catch (error) {
      if (!stale.aborted) say(h("p.notice.bad", {}, error.message), buttons(button("Try again", () => load(patiently))));
    }
  }
  return { element, load, clear };
}
