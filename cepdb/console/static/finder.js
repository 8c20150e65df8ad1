// Filtering by attribute, to find one ship or case.

import { button, fill, form, h } from "../shared/dom.js";
import { amend, asQuery, attributes, linkAbout, rephrase } from "./address.js";
import { ask } from "./api.js";
import { summary } from "./format.js";

export function finder({ signal, follow }) {
  const [names, values] = ["attribute-names", "attribute-values"].map((id) => h("datalist", { id }));
  const input = (label, list, onfocus) => h("input", { placeholder: label, "aria-label": label, list: list.id, required: true, pattern: ".*\\S.*", autocapitalize: "off", onfocus });
  // Suggestions are a courtesy: without them, typing still works.
  const suggest = (list, asking) => asking.then((texts) => fill(list, [...new Set(texts)].map((value) => h("option", { value }))), () => {});
  const known = async () => Object.values(await ask("attributes", {}, signal)).flat().flatMap((row) => row.name ?? []);
  const name = input("Attribute", names, () => suggest(names, known()));
  const value = input("Value", values, () => suggest(values, ask("values", { name: name.value.trim() }, signal)));
  const filters = h("p.buttons", { id: "filters" });

  const hint = h("div", { id: "respelled" });

  async function suggestSpelling(attrs) {
    const known = Object.entries(await ask("respelled", { attrs: Object.fromEntries(attrs) }, signal));
    const others = known.filter((pair) => !attrs.some((given) => summary([given]) === summary([pair])));
    if (!others.length || summary(attrs) !== summary(attributes())) return;
    fill(hint, h("p.notice", {}, "Upper and lower case differ in a value. ", button(`Find ${summary(others)}`, () => rephrase(known))));
  }

  function find() {
    amend(asQuery([[name.value.trim(), value.value.trim()]]));
    value.value = "";
  }

  function show() {
    const attrs = attributes();
    const chip = ([key, text]) => button(`${key} = ${text} ×`, () => amend(asQuery([[key, null]])), { title: "Remove this filter" });
    fill(filters, attrs.map(chip), attrs.length > 0 && h("a.button.primary", { href: linkAbout(attrs, "story") }, "Whole story"));
    fill(hint);
    if (attrs.length) suggestSpelling(attrs).catch(() => {});
  }
  show();
  follow(show);
  return h("div.finder", { role: "search" }, form(find, name, "=", value, h("button", {}, "Find"), names, values), filters, hint);
}
