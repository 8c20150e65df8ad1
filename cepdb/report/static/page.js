// The legend, the list of matches and the details, around a CepdbMap. Users' text only ever enters as text nodes.
const PALETTE = ["#fbbf24", "#fb7185", "#a78bfa", "#a3e635", "#fb923c", "#f0abfc", "#38bdf8", "#f1f5f9"];
const LIST_PAGE = 200;
const byId = (id) => document.getElementById(id);
const scene = JSON.parse(byId("scene").textContent);
const rules = new Map(scene.rules.map((rule, i) => [rule.name, { ...rule, color: PALETTE[i % PALETTE.length], shown: true }]));
const layers = { zones: { shown: true }, tracks: { shown: true } };
const rows = new Map();
const map = new CepdbMap(byId("map"), {
  plane: scene.plane,
  world: scene.world,
  onPick: ({ matches, zones }) => inspect([...matches, ...zones]),
});

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function dot(color) {
  const node = element("span", { className: "dot" });
  node.style.background = color;
  return node;
}

function table(pairs) {
  return element("dl", {}, ...pairs.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function folded(caption, content) {
  return element("details", {}, element("summary", {}, caption), content);
}

function matchPairs(match) {
  const returned = match.attrs.map(([, value]) => value);
  return [...match.attrs, ...match.zones.filter((zone) => !returned.includes(zone)).map((zone) => ["zone", zone])];
}

function describeMatch(match) {
  const more = match.eventCount - match.events.length;
  const span = match.started === match.ended ? match.ended : `${match.started} to ${match.ended}`;
  return [
    element("h2", {}, dot(match.color), match.rule),
    element("p", { className: "quiet" }, `${span} UTC`),
    table(matchPairs(match)),
    ...match.events.map((event) => folded(`${event.type} at ${event.time}`, table(event.attrs))),
    ...(more ? [element("p", { className: "quiet" }, `and ${more} more events`)] : []),
    folded("The rule", element("pre", {}, rules.get(match.rule).source.trim())),
  ];
}

/** Shows the details of one of the items under a click, with a button to step through the others. */
function inspect(items, index = 0, reveal = false) {
  const item = items[index];
  rows.get(map.selected)?.removeAttribute("aria-current");
  rows.get(item)?.setAttribute("aria-current", "true");
  map.select(item, reveal);
  byId("details").hidden = !item;
  if (!item) return;
  const next = element("button", { className: "quiet", onclick: () => inspect(items, (index + 1) % items.length) });
  next.append(`${index + 1} of ${items.length} here. Next ›`);
  byId("details").replaceChildren(
    element("button", { ariaLabel: "Close", onclick: () => inspect([]) }, "×"),
    ...(item.rule === undefined ? [element("h2", {}, item.name), table(item.attrs)] : describeMatch(item)),
    ...(items.length > 1 ? [element("p", {}, next)] : []),
  );
}

function listMatches(matches, from) {
  for (const match of matches.slice(from, from + LIST_PAGE)) {
    const time = element("time", { className: "quiet" }, match.ended.slice(5, 19));
    const row = element("button", { onclick: () => inspect([match], 0, true) },
      element("p", {}, time, dot(match.color), match.rule),
      element("p", { className: "quiet" }, matchPairs(match).map(([, value]) => value).join(" · ")));
    rows.set(match, row);
    byId("list").append(row);
  }
  const left = matches.length - from - LIST_PAGE;
  if (left <= 0) return;
  const more = element("button", {}, `Show more (${left.toLocaleString("en")} left)`);
  more.onclick = () => {
    more.remove();
    listMatches(matches, from + LIST_PAGE);
  };
  byId("list").append(more);
}

function refresh() {
  const matches = scene.matches.filter((match) => rules.get(match.rule).shown);
  // The rarest rule is drawn last, so that a busy one does not bury it.
  const stacked = [...matches].sort((a, b) => rules.get(b.rule).count - rules.get(a.rule).count);
  map.show({ matches: stacked, zones: layers.zones.shown ? scene.zones : [], tracks: layers.tracks.shown ? scene.tracks : [] });
  rows.clear();
  byId("list").replaceChildren();
  listMatches(matches, 0);
}

function addToLegend(layer, name, color, count) {
  const box = element("input", { type: "checkbox", checked: true });
  box.style.accentColor = color;
  box.onchange = () => {
    layer.shown = box.checked;
    refresh();
  };
  byId("legend").append(element("label", { title: layer.source ?? "" }, box,
    element("span", { className: "name" }, name), element("span", { className: "count" }, count?.toLocaleString("en") ?? "")));
}

for (const match of scene.matches) match.color = rules.get(match.rule).color;
for (const rule of rules.values()) addToLegend(rule, rule.name, rule.color, rule.count);
if (scene.zones.length) addToLegend(layers.zones, "Zones", CepdbMap.COLORS.zone, scene.zones.length);
if (scene.tracks.length) addToLegend(layers.tracks, "Tracks", CepdbMap.COLORS.track.slice(0, 7));
byId("legend").append(...scene.notes.map((note) => element("p", { className: "quiet" }, note)));
byId("summary").append(scene.summary);
byId("credit").append([scene.credit, scene.world && "World outline: Natural Earth"].filter(Boolean).join(" · "));
byId("zoom-in").onclick = () => map.zoom(2);
byId("zoom-out").onclick = () => map.zoom(0.5);
byId("fit").onclick = () => map.fit();
document.addEventListener("keydown", (event) => event.key === "Escape" && inspect([]));
refresh();
map.fit();
