// The address, `#/view/name?query`. Its query holds the period, the filters and the page, so that Back and links work.

import { readTime } from "./times.js";

const ATTRIBUTE = "attr.";
export const KINDS = { all: {}, unacknowledged: { acknowledged: false }, retracted: { retracted: true } };

export const path = () => location.hash.split("?")[0] || "#/";
export const query = () => new URLSearchParams(location.hash.match(/\?.*/)?.[0]);
export const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
const withQuery = (start, asked) => start + `?${asked}`.replaceAll("%3A", ":").replace(/^\?$/, "");

/** Attributes, as pairs, under the names that they have in a query. */
export const asQuery = (attrs) => Object.fromEntries(attrs.map(([name, value]) => [ATTRIBUTE + name, value]));
export const linkAbout = (attrs, ...parts) => withQuery(link(...parts), new URLSearchParams(asQuery(attrs)));

/** Sets names of the query to a value, a list of them or null. Any change but of the page goes back to the first page. */
export function amend(changes) {
  const asked = query();
  for (const [name, values] of Object.entries({ before: null, ...changes })) {
    asked.delete(name);
    for (const value of [values ?? []].flat()) asked.append(name, value);
  }
  location.assign(withQuery(path(), asked));
}

/** Puts other attributes in place of the address's, without a step for Back to undo. */
export function rephrase(attrs) {
  const rest = [...query()].filter(([name]) => !name.startsWith(ATTRIBUTE));
  location.replace(withQuery(path(), new URLSearchParams([...Object.entries(asQuery(attrs)), ...rest])));
}

export const attributes = () => [...query()].filter(([name]) => name.startsWith(ATTRIBUTE)).map(([name, value]) => [name.slice(ATTRIBUTE.length), value]);
export const period = () => ({ since: readTime(query().get("from")), until: readTime(query().get("to"), true) });
export const subject = () => ({ ...period(), attrs: Object.fromEntries(attributes()) });

/** The matches that the address chooses, as the server takes them. */
export function chosen() {
  const kind = query().get("show") ?? "all";
  if (!Object.hasOwn(KINDS, kind)) throw new Error(`There are no "${kind}" matches.`);
  return { ...subject(), ...KINDS[kind], without: query().getAll("hide") };
}

/** Where the page of a list begins: a time and an id, or null for the first page. */
export function pageEdge() {
  const written = query().get("before");
  const [, at, id] = written?.match(/^(\d{4}-.+)_(\d+)$/) ?? [];
  if (written !== null && !Number.isFinite(Date.parse(at))) throw new Error(`"${written}" is not a page.`);
  return written && [at, Number(id)];
}

export const turnTo = (edge) => amend({ before: edge?.join("_") });
