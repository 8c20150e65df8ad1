// The editor's draft as an Alembic revision.

import { buttons, field, fill, form, h, quiet } from "../shared/dom.js";
import { ask } from "./api.js";
import { toast } from "./toast.js";

/** `clear` takes away the text. */
export function revisionForm({ signal }, draft) {
  const parent = h("input", { required: true, placeholder: "What `alembic heads` prints", autocapitalize: "off", oninput: clear });
  const shown = h("div", { id: "revision" });
  let writing;

  function clear() {
    writing?.abort();
    fill(shown);
  }

  async function copy() {
    clear();
    const stale = AbortSignal.any([signal, (writing = new AbortController()).signal]);
    try {
      const text = await ask("revision", { ...draft(), parent: parent.value }, stale);
      fill(shown, h("pre.source.wide", { tabindex: 0 }, text));
      shown.scrollIntoView({ block: "nearest" });
      // Only a secure page has a clipboard, and the browser may still refuse it.
      const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
      toast(isCopied ? "Copied. Save it in your versions folder." : "Copy the text into your versions folder.");
    } catch (error) {
      if (!stale.aborted) fill(shown, h("pre.notice.bad", {}, error.message));
    }
  }

  const first = quiet("For a project's first revision, write base.");
  return { element: [form(copy, field("Follows revision", parent), first, buttons(h("button", {}, "Copy as Alembic revision"))), shown], clear };
}
