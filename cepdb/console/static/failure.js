// Why a rule failed.

import { h } from "../shared/dom.js";

/** The first line wraps. The rest may point at a column, and so scrolls. */
export function ruleError(error) {
  const [first, ...rest] = error.split("\n");
  return h("div.notice.bad", {}, h("p", {}, first), rest.length > 0 && h("pre.wide", {}, rest.join("\n")));
}
