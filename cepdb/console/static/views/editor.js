// Writing a rule: mistakes as you type, a backtest on the map, then saving it or copying a migration.

import { ask, change } from "../api.js";
import { field, fill, form, h, quiet, toast } from "../dom.js";
import { counted, entered, iso, link, summary, time } from "../format.js";
import { shape, tracksLayer, zonesLayer } from "../layers.js";
import { frame, label } from "../map.js";
import { netFigure } from "../net.js";

const EXAMPLE = "EVENT ENTER(PING p, ZONE z) PER id\nRETURN p.id AS who, z.name AS zone";
const FOUND_STYLE = { color: "#fbbf24", weight: 2, fillOpacity: 0.6 };
const LISTED = 50;
const DAY = 864e5;

/** Unsaved work outlives a visit to another view, such as the one for drawing a zone. */
const drafts = new Map();

function mistake({ message, line, column, hint }, cdl) {
  const characters = [...(cdl.split("\n")[line - 1] ?? "")];
  const marked = [characters.slice(0, column - 1).join(""), h("mark", {}, characters[column - 1] ?? " "), characters.slice(column).join("")];
  return h("div.notice.bad", {}, h("p", {}, line && `Line ${line}, column ${column}: `, message), line && h("pre", {}, marked), hint && h("p", {}, hint));
}

export default function editor(page, editing = "") {
  const { panel, dock, map, signal } = page;
  document.title = `${editing || "New rule"} · cepdb`;
  const { may_write: mayWrite, status } = page.health();
  const name = h("input", { required: true, maxlength: 200, value: editing, readonly: Boolean(editing), oninput: keep });
  const cdl = h("textarea.source", { rows: 8, spellcheck: "false", autocapitalize: "off", placeholder: EXAMPLE, oninput: typed });
  const now = status.clock ? Date.parse(status.clock) + 1000 : Date.now();
  const [start, end] = [now - DAY, now].map((at) => h("input", { type: "datetime-local", step: 1, required: true, value: iso(at).slice(0, 19) }));
  const parent = h("input", { placeholder: "What `alembic heads` prints" });
  const [verdict, results] = ["verdict", "backtest"].map((id) => h("div", { id, "aria-live": "polite" }));
  const migration = h("div", { id: "revision" });
  const found = L.featureGroup().addTo(page.layer);
  const draft = () => ({ name: name.value, cdl: cdl.value });
  let typing;

  fill(
    panel,
    h("h1", {}, editing ? `Edit ${editing}` : "New rule"),
    form(save, field("Name", name), field("Rule", cdl), verdict, mayWrite && h("p.buttons", {}, h("button.primary", {}, "Save"))),
    h("h2", {}, "Try it on stored events"),
    form(backtest, h("div.halves", {}, field("From (UTC)", start), field("To (UTC)", end)), h("p.buttons", {}, h("button", {}, "Backtest"))),
    results,
    h("h2", {}, "Or ship it as a migration"),
    form(copyRevision, field("Follows revision", parent), h("p.buttons", {}, h("button", {}, "Copy as Alembic revision"))),
    migration,
  );
  (editing ? cdl : name).focus();
  zonesLayer(page);
  tracksLayer(page);
  load().catch((error) => signal.aborted || toast(error.message, true));

  async function load() {
    const kept = drafts.get(editing) ?? { name: editing, cdl: editing && (await ask("versions", { name: editing }, signal))[0].source };
    name.value ||= kept.name;
    cdl.value ||= kept.cdl;
    await check();
  }

  function keep() {
    drafts.set(editing, draft());
  }

  function typed() {
    keep();
    fill(results);
    found.clearLayers();
    clearTimeout(typing);
    typing = setTimeout(check, 250);
  }

  async function check() {
    const asked = draft();
    if (!asked.cdl.trim()) return fill(verdict);
    const answer = await ask("check", asked, signal).catch((error) => ({ error }));
    if (signal.aborted || asked.cdl !== cdl.value) return;
    cdl.setAttribute("aria-invalid", Boolean(answer.error));
    dock.querySelector(".drawing")?.classList.add("stale");
    if (answer.error) return fill(verdict, mistake(answer.error, asked.cdl));
    fill(verdict, answer.warnings.map((warning) => h("p.notice.warning", {}, warning)), h("p.notice.words", {}, answer.words.join("\n")));
    fill(dock, h("div.heading", {}, h("h2", {}, "Net")), h("div.drawing", {}, netFigure(answer.svg)));
  }

  async function save() {
    if (!mayWrite || !(await change("save_rule", draft(), "Rule saved."))) return;
    drafts.delete(editing);
    location.assign(link("rule", name.value));
  }

  async function backtest() {
    fill(results, quiet("Running…"));
    found.clearLayers();
    try {
      const { matches, more } = await ask("backtest", { cdl: cdl.value, start: entered(start), end: entered(end) }, signal);
      const describe = ({ ended_at, attrs }) => `${time(ended_at)} ${summary(attrs)}`;
      for (const match of matches.filter(({ geom }) => geom)) shape(match.geom, FOUND_STYLE).bindTooltip(() => label(describe(match))).addTo(found);
      map.getContainer().dataset.backtested = found.getLayers().length;
      frame(map, found.getBounds(), 30);
      const listed = h("details", {}, h("summary", {}, matches.length > LISTED ? `The first ${LISTED}` : "List"), matches.slice(0, LISTED).map((match) => quiet(describe(match))));
      fill(results, h("p.notice", {}, `${more ? "More than " : ""}${counted(matches.length, "match", "matches")}. Nothing was stored.`), matches.length > 0 && listed);
    } catch (error) {
      fill(results, h("pre.notice.bad", {}, error.message));
    }
  }

  async function copyRevision() {
    try {
      const text = await ask("revision", { ...draft(), parent: parent.value.replace("(head)", "").trim() }, signal);
      fill(migration, h("pre.source.wide", { tabindex: 0 }, text));
      migration.scrollIntoView({ block: "nearest" });
      // Only a secure page has a clipboard, and the browser may still refuse it.
      const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
      toast(isCopied ? "Copied. Save it in your versions folder." : "Copy the text into your versions folder.");
    } catch (error) {
      fill(migration, h("pre.notice.bad", {}, error.message));
    }
  }
}
