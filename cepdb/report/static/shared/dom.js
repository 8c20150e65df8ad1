// Building elements. Strings become text nodes, so no user's text is ever read as markup.

const isShown = (child) => child || child === 0;

const dispatch = (event) => event.currentTarget.handlers[event.type]?.(event);

/** The handlers are kept on the element, so that `update` can exchange them. */
function listen(element, handlers) {
  element.handlers = handlers;
  for (const type of Object.keys(handlers)) element.addEventListener(type, dispatch);
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) listen(element, { ...element.handlers, [name.slice(2)]: value });
    // The content policy allows styles that are set one by one, and no style attribute.
    else if (name === "style") for (const [key, part] of Object.entries(value)) element.style.setProperty(key, part);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

/** `h("p.quiet", {title}, "text", child)`. Children that are false, null or empty are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return build(element, attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces the children. The keyboard's focus passes to the new element that has the same `data-key`. */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children.flat(Infinity).filter(isShown));
  if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/**
 * Makes the children like the given ones, which must be newly made and are only a model. An element with the same tag
 * and `data-key` stays, and with it whether it is unfolded, the focus, selected text and the browser's anchor for scrolling.
 */
export function update(parent, ...children) {
  const model = document.createDocumentFragment();
  model.append(...children.flat(Infinity).filter(isShown));
  matchChildren(parent, model);
}

function matchChildren(parent, model) {
  const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = new Map();
  for (const node of parent.childNodes) spare.get(kind(node))?.push(node) ?? spare.set(kind(node), [node]);
  const wanted = [...model.childNodes].map((node) => matchNode(spare.get(kind(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function matchNode(node, model) {
  if (!node) return model;
  if (node.nodeType === Node.TEXT_NODE) return node.data === model.data ? node : Object.assign(node, { data: model.data });
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (name === "style") node.style.cssText = model.style.cssText;
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (node.type === "checkbox") node.checked = model.checked;
  listen(node, model.handlers ?? {});
  matchChildren(node, model);
  return node;
}

export function form(submit, ...children) {
  return h("form", { onsubmit: (event) => (event.preventDefault(), submit()) }, children);
}

export const field = (label, input) => h("label.field", {}, h("span", {}, label), input);
export const button = (label, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, label);
export const badge = (status) => h("span.badge", { "data-status": status }, status);
export const quiet = (...text) => h("p.quiet", {}, text);
export const buttons = (...children) => h("p.buttons", {}, children);
export const folded = (caption, ...content) => h("details", {}, h("summary", {}, caption), content);
export const dot = (colour) => h("span.dot", { style: { background: colour } });
export const pairs = (list) => list.length > 0 && h("dl", {}, list.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
