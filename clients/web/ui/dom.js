// Builds elements, and brings those on the screen up to date without losing focus, selection or scrolling.
//
// Invariant: a string only ever becomes a text node or an attribute's value. Nothing here parses markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Array<Child>} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onchange"]);
/** Control characters, and those that reorder the text around them. */
const CONTROL_CHARACTERS = /(?![\t\n])[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/**
 * Spells out each character that would act instead of showing.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(CONTROL_CHARACTERS, (c) =>
    c === "\r" ? "\\r" : `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes or just the class
 * @param {Children} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes | string} attributes
 * @param {Children} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value != null) setAttribute(element, name, value === true ? "" : String(value));
  }
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  // The content security policy refuses the `style` attribute, but not the object model.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, name === "title" ? visible(value) : value);
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === false || child === "" || child == null) return [];
  return [child instanceof Node ? child : document.createTextNode(visible(String(child)))];
}

/**
 * Makes the content of `parent` equal to `children`. An element stays if one with its tag and `data-key` is wanted,
 * and if it has `data-stamp`, it is left alone for as long as that is the same.
 * @param {Element} parent
 * @param {Children} children
 */
export function draw(parent, ...children) {
  const wanted = nodesOf(children);
  const kinds = new Set(wanted.map(kindOf));
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const kind = kindOf(node);
    if (!kinds.has(kind)) node.remove();
    else if (!spare.get(kind)?.push(node)) spare.set(kind, [node]);
  }
  let cursor = parent.firstChild;
  for (const node of wanted) {
    const old = spare.get(kindOf(node))?.pop();
    if (old) patch(old, node);
    if (old && old === cursor) cursor = old.nextSibling;
    else parent.insertBefore(old ?? node, cursor);
  }
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
}

/** @param {Node} node */
function kindOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? ""}` : "";
}

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function patch(old, wanted) {
  if (!isElement(old) || !isElement(wanted)) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return;
  }
  if (wanted.dataset.stamp !== undefined && wanted.dataset.stamp === old.dataset.stamp) return;
  // Whether something is open is the reader's choice.
  const isOurs = (/** @type {string} */ name) => name !== "open";
  for (const name of old.getAttributeNames()) if (isOurs(name) && !wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (isOurs(name) && old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  for (const name of HANDLERS) Object.assign(old, { [name]: wanted[name] });
  draw(old, [...wanted.childNodes]);
}

/** @param {Node} node */
function isElement(node) {
  return node instanceof HTMLElement || node instanceof SVGElement;
}
