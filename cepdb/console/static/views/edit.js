// Writing a rule: mistakes as you type, a backtest on the map, then saving it or copying a migration.

import { button, buttons, field, fill, form, h, pairs, quiet } from "../../shared/dom.js";
import { link } from "../address.js";
import { ask, change, watch } from "../api.js";
import { backtestForm } from "../backtest.js";
import { tracksLayer, zonesLayer } from "../layers.js";
import { netViewer } from "../net.js";
import { question } from "../question.js";
import { revisionForm } from "../revision.js";
import { readTime, setTime, timeInput } from "../times.js";

const EXAMPLE = `-- Finds matches among the events of \`cepdb simulate\`.
EVENT ORDER(E1 a, E2 b) PER id
WITHIN 1 min POLICY CHRONICLE
RETURN a.value AS before, b.value AS after`;

/** The number of the newest version, or 0 if the rule is new or dropped. */
const standing = (versions) => versions.find(({ status }) => status !== "dropped")?.version ?? 0;

function mistake({ message, line, column, hint }, cdl) {
  const characters = [...(cdl.split("\n")[line - 1] ?? "")];
  const marked = [characters.slice(0, column - 1).join(""), h("mark", {}, characters[column - 1] ?? " "), characters.slice(column).join("")];
  return h("div.notice.bad", {}, h("p", {}, line && `Line ${line}, column ${column}: `, message), line && h("pre", {}, marked), hint && h("p", {}, hint));
}

/** Types that have the same attributes share a line. */
function vocabulary(rows) {
  const types = [...Map.groupBy(rows, ({ type }) => type)].map(([type, ofType]) => [type, ofType.flatMap(({ name }) => name ?? []).join(", ")]);
  const alike = Map.groupBy(types, ([, names]) => names);
  return pairs([...alike].map(([names, group]) => [group.map(([type]) => type).join(", "), names || "no attributes"]));
}

export default async function edit(page, editing = "") {
  const { panel, dock, signal } = page;
  document.title = `${editing || "New rule"} · cepdb`;
  const versions = editing ? await page.need("No such rule", "versions", { name: editing }) : [];
  if (signal.aborted) return;
  const mayWrite = page.health().may_write;
  const stored = { name: editing, cdl: versions[0]?.source ?? "", since: "", replaces: standing(versions) };
  // Unsaved work outlives a reload, and a visit to another view.
  const shelf = `cepdb draft ${editing}`;
  const kept = JSON.parse(sessionStorage.getItem(shelf));
  const begun = kept ?? stored;

  const name = h("input", { required: true, maxlength: 200, pattern: ".*\\S.*", value: begun.name, readonly: Boolean(editing), autocapitalize: "off" });
  const cdl = h("textarea.source", { rows: 8, required: true, spellcheck: "false", autocapitalize: "off", placeholder: EXAMPLE });
  const since = timeInput("Leave empty for new events only");
  cdl.value = begun.cdl;
  setTime(since, begun.since);
  const [verdict, asking, known] = [h("div", { id: "verdict", "aria-live": "polite" }), h("div"), h("div", { id: "known" })];
  const draft = () => ({ name: editing || name.value.trim(), cdl: cdl.value });
  const dated = () => ({ ...draft(), since: readTime(since.value) });
  const [backtest, revision, net] = [backtestForm(page, draft), revisionForm(page, dated), netViewer()];
  const example = button("Use the example", () => ((cdl.value = EXAMPLE), (name.value ||= "example"), edited(), cdl.focus()));
  const discard = button("Discard it", () => (sessionStorage.removeItem(shelf), page.reopen()));
  const overtaken = editing && kept?.replaces !== stored.replaces && " The rule has changed since you began it.";
  let typing;

  const fields = [
    field("Name", name),
    field("Rule", cdl),
    h("p.line", {}, h("a.name", { href: "manual/language.md", target: "_blank" }, "The rule language"), h("a", { href: "manual/cookbook.md", target: "_blank" }, "Rules to copy"), example),
    verdict,
    field("Also match the stored events since (UTC)", since),
    quiet("A rule sees only the events that are stored after it is saved, unless you give a time here. Those earlier matches call no actions."),
  ];
  fill(
    panel,
    h("h1", {}, editing ? `Edit ${editing}` : "New rule"),
    kept && h("p.notice.line", { id: "draft" }, h("span.name", {}, "This is your unsaved draft.", overtaken), discard),
    form(save, h("div", { oninput: edited }, fields), asking, mayWrite && buttons(h("button.primary", {}, "Save"))),
    h("h2", {}, "Types and their attributes"),
    known,
    h("h2", {}, "Try it on stored events"),
    backtest.element,
    h("h2", {}, "Or ship it as a migration"),
    revision.element,
  );
  (editing ? cdl : name).focus();
  zonesLayer(page);
  tracksLayer(page);
  watch("attributes", () => ({}), showKnown, { signal, every: 5000 });
  check();

  function showKnown({ events, matches }) {
    fill(known, vocabulary(events) || quiet("No events are stored yet."), matches.length > 0 && [quiet("A rule's name is a type too:"), vocabulary(matches)]);
  }

  function edited({ target } = {}) {
    sessionStorage.setItem(shelf, JSON.stringify({ name: name.value, cdl: cdl.value, since: since.value, replaces: begun.replaces }));
    if (!target || target === cdl) backtest.clear();
    revision.clear();
    fill(asking);
    clearTimeout(typing);
    typing = setTimeout(check, 250);
  }

  async function check() {
    const asked = draft();
    example.hidden = Boolean(asked.cdl.trim());
    if (!example.hidden) return fill(verdict);
    const answer = await ask("check", asked, signal).catch((error) => ({ error }));
    if (signal.aborted || asked.cdl !== cdl.value) return;
    cdl.setAttribute("aria-invalid", Boolean(answer.error));
    net.drawing.classList.toggle("stale", Boolean(answer.error));
    if (answer.error) return fill(verdict, mistake(answer.error, asked.cdl));
    fill(verdict, answer.warnings.map((warning) => h("p.notice.warning", {}, warning)), h("p.notice.words", {}, answer.words.join("\n")));
    if (!net.drawing.isConnected) fill(dock, net.heading, net.drawing);
    net.show(answer.svg);
  }

  async function save(replaces = begun.replaces) {
    if (!mayWrite || !(await change("save_rule", { ...dated(), replaces }, "Rule saved.", askToReplace))) return;
    sessionStorage.removeItem(shelf);
    location.assign(link("rule", draft().name));
  }

  async function askToReplace(cause) {
    const now = await ask("versions", { name: draft().name });
    question(asking, [h("p", {}, `${cause} Replace it with yours? It reads:`), h("pre.source", {}, now[0].source)], "Replace it", () => save(standing(now)));
  }
}
