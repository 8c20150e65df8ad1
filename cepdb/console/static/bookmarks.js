// Back and Forward return to where one was in a view: its scrolling, its unfolded rows and its focus.
// The browser cannot do that, since a view's lists are still empty when it tries.

const places = new Map();
let entry, returning;
history.scrollRestoration = "manual";

const keyed = (panel, key) => panel.querySelector(`[data-key="${CSS.escape(key)}"]`);
const scrollers = (panel) => [document.documentElement, panel, ...panel.querySelectorAll(".rows[id]")];

function placeIn(panel) {
  const focused = panel.contains(document.activeElement) ? document.activeElement.closest(".row[data-key], .line > [data-key]") : null;
  return {
    scrolled: new Map(scrollers(panel).map(({ id, scrollTop }) => [id, scrollTop])),
    unfolded: [...panel.querySelectorAll("details[open][data-key]")].map(({ dataset }) => dataset.key),
    focus: focused && { key: focused.dataset.key, top: focused.getBoundingClientRect().top },
  };
}

function goTo(panel, { scrolled, unfolded, focus }) {
  for (const key of unfolded) keyed(panel, key)?.setAttribute("open", "");
  for (const element of scrollers(panel)) element.scrollTop = scrolled.get(element.id) ?? 0;
  const row = focus && keyed(panel, focus.key);
  if (!row) return;
  (row.querySelector("summary") ?? row).focus({ preventScroll: true });
  // New rows may have come above it.
  for (const element of scrollers(panel).toReversed()) if (element.contains(row)) element.scrollTop += row.getBoundingClientRect().top - focus.top;
}

/** Call it when the address has changed, while the panel still shows the old one. */
export function turnPage(panel) {
  returning?.disconnect();
  if (entry) places.set(entry, placeIn(panel));
  if (!history.state) history.replaceState(Math.random(), "");
  const place = places.get((entry = history.state));
  if (place) (returning = new MutationObserver(() => goTo(panel, place))).observe(panel, { childList: true, subtree: true });
}

// The lists arrive one by one, so the place is sought again until the reader takes over.
for (const type of ["pointerdown", "wheel", "keydown"]) addEventListener(type, () => returning?.disconnect(), { capture: true, passive: true });
