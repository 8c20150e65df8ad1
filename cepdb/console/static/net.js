// A rule's net, from the SVG that `explain` draws. Its labels are escaped there, and the content policy runs no script.

import { button, fill, h } from "../shared/dom.js";

const [SMALLEST, LARGEST] = [0.05, 3];
const DRAG_PIXELS = 4;

/** A heading with buttons that zoom, and a drawing that is dragged to pan. `show` keeps the view, and returns the figure. */
export function netViewer() {
  let figure, scale, grip;
  const drawing = h("div.drawing", { tabindex: 0, "aria-label": "Net. Arrow keys pan it.", onwheel, onpointerdown, onpointermove });
  const naturalWidth = () => figure.width.baseVal.value;

  /** Without a scale, the net fits the width. */
  function resize() {
    figure.style.width = scale ? `${scale * naturalWidth()}px` : "";
    figure.style.maxWidth = scale ? "none" : "";
  }

  /** Keeps what is at a point of the screen there. */
  function zoom(factor, at) {
    if (!figure) return;
    const [box, before] = [drawing, figure].map((element) => element.getBoundingClientRect());
    const { clientX = box.x + box.width / 2, clientY = box.y + Math.min(box.height, before.height) / 2 } = at ?? {};
    scale = Math.min(LARGEST, Math.max(SMALLEST, (factor * before.width) / naturalWidth()));
    resize();
    const after = figure.getBoundingClientRect();
    const grown = after.width / before.width;
    drawing.scrollBy(after.x + (clientX - before.x) * grown - clientX, after.y + (clientY - before.y) * grown - clientY);
  }

  function onwheel(event) {
    if (!event.ctrlKey) return; // With it, or a pinch on a touchpad.
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, event);
  }

  function onpointerdown({ pointerType, clientX, clientY }) {
    grip = pointerType === "mouse" && { clientX, clientY, left: drawing.scrollLeft, top: drawing.scrollTop };
  }

  function onpointermove({ buttons, pointerId, clientX, clientY }) {
    if (!buttons) grip = null;
    if (!grip) return;
    const [across, down] = [grip.clientX - clientX, grip.clientY - clientY];
    if (Math.hypot(across, down) > DRAG_PIXELS) drawing.setPointerCapture(pointerId); // Then it is no click on a place.
    drawing.scrollTo(grip.left + across, grip.top + down);
  }

  function show(text, prepare = () => {}) {
    figure = document.adoptNode(new DOMParser().parseFromString(text, "image/svg+xml").documentElement);
    figure.setAttribute("role", "group");
    prepare(figure);
    resize();
    fill(drawing, figure);
    return figure;
  }

  const control = (text, title, onclick) => button(text, onclick, { title, "aria-label": title });
  const controls = [
    control("−", "Zoom the net out", () => zoom(1 / 1.5)),
    control("+", "Zoom the net in", () => zoom(1.5)),
    control("Fit", "Fit the net", () => figure && ((scale = null), resize())),
  ];
  return { heading: h("div.heading", {}, h("h2", {}, "Net"), controls), drawing, show };
}

/** Makes each place a button that calls `open` with its id. */
export function makePlacesOpen(figure, open) {
  for (const place of figure.querySelectorAll('[id^="place-"]')) {
    const id = place.id.slice("place-".length);
    Object.entries({ tabindex: 0, role: "button", "data-key": id }).forEach(([name, value]) => place.setAttribute(name, value));
    place.addEventListener("click", () => open(id));
    place.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      open(id);
    });
  }
}
