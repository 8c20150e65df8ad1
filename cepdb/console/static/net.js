// A rule's net, from the SVG that `explain` draws. Its labels are escaped there, and the content policy runs no script.

export function netFigure(text) {
  const figure = document.adoptNode(new DOMParser().parseFromString(text, "image/svg+xml").documentElement);
  figure.classList.add("net");
  figure.setAttribute("role", "group");
  return figure;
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
