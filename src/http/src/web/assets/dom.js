// Builds elements. Every string becomes a text node, so nothing archived is ever parsed as markup.

/** @typedef {Node | string | number | false | null | undefined | Content[]} Content */

/** Controls, and the marks that reorder text. Prose needs its joiners and line ends. */
const DISRUPTIVE = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** @param {string} character */
export function codeOf(character) {
  return `‹U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;
}

/** @param {string} text */
export function visible(text) {
  return text.replace(DISRUPTIVE, codeOf);
}

/**
 * @param {Element} element
 * @param {...Content} content
 */
export function fill(element, ...content) {
  const parts = content.flat(Infinity).filter((part) => part || part === 0);
  element.replaceChildren();
  for (const part of parts) element.append(part instanceof Node ? part : visible(String(part)));
  return element;
}

/**
 * @param {Element} element
 * @param {Record<string, unknown>} attributes
 * @param {Content[]} content
 */
function build(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  return fill(element, content);
}

/**
 * An HTML element. An attribute whose name starts with `on` is a listener.
 * @param {string} tag
 * @param {Record<string, unknown>} [attributes]
 * @param {...Content} content
 */
export function h(tag, attributes = {}, ...content) {
  return build(document.createElement(tag), attributes, content);
}

/** @type {typeof h} */
export function svg(tag, attributes = {}, ...content) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/**
 * Somebody else's words, in their own direction.
 * @param {string} text
 */
export function prose(text) {
  return h("bdi", {}, text);
}

/**
 * A URL, header or name, in which every character counts.
 * @param {string} text
 * @param {number} [maxLength]
 */
export function literal(text, maxLength = Infinity) {
  const shown = text.length > maxLength ? `${text.slice(0, maxLength)}…` : text;
  // A URL has no spaces, and reads best when its lines end at a slash.
  const parts = shown.replace(INVISIBLE, codeOf).split(/(?<=[^/:]\/)/);
  return h("bdi", { dir: "ltr" }, parts.map((part, index) => [index > 0 && h("wbr"), part]));
}

/**
 * Tells a screen reader of a change.
 * @param {string} text
 */
export function announce(text) {
  fill(document.getElementById("announcer"), text);
}
