// A page that only says why there is nothing to show.

import { buttons, fill, h } from "../../shared/dom.js";
import { link } from "../address.js";

export default function plain({ panel }, title, cause) {
  document.title = `${title} · cepdb`;
  fill(panel, h("h1", {}, title), h("p.notice", {}, cause), buttons(h("a.button", { href: link() }, "Go to the overview")));
}
