// Values from a database in full, and the edits between two of them.

import { codeOf, h } from "./dom.js";
import { counted, size } from "./format.js";
import { actions, aside } from "./widgets.js";

/** @typedef {{change: "same" | "removed" | "added", text: string}} Segment */
/** @typedef {{passages: Segment[][], omitted: number}} Edits */

/** A browser takes very long to lay out more. */
const MAX_SHOWN_LENGTH = 2_000_000;
const MAX_SHOWN_BYTES = 4096;
/** Anything shorter is as easily copied as saved. */
const MIN_SAVED_LENGTH = 300;

const TAGS = { removed: "del", added: "ins" };
const UNSEEN = /[\s\p{Cf}]/gu;
/** @type {Record<string, string>} */
const SIGNS = { " ": "␣", "\t": "⇥", "\n": "↵\n" };

/** @param {string} text */
function withPlainLineEnds(text) {
  return text.replaceAll("\r\n", "\n");
}

/**
 * Whether two texts differ at most in white space and invisible characters.
 * @param {string} one
 * @param {string} other
 */
export function lookAlike(one, other) {
  return one.replace(UNSEEN, "") === other.replace(UNSEEN, "");
}

/**
 * With a sign for each character that would not be seen.
 * @param {string} text
 */
export function spelledOut(text) {
  return text.replace(UNSEEN, (character) => SIGNS[character] ?? codeOf(character));
}

/**
 * @param {Segment} segment
 * @param {number} at
 * @param {Segment[]} passage
 */
function marked({ change, text }, at, passage) {
  if (change === "same") return withPlainLineEnds(text);
  const neighbour = passage[change === "removed" ? at + 1 : at - 1];
  const isUnseen = lookAlike(text, "") || (neighbour?.change !== "same" && lookAlike(text, neighbour?.text ?? ""));
  return h(TAGS[change], {}, isUnseen ? spelledOut(text) : withPlainLineEnds(text));
}

/** @param {Edits} edits */
export function editedPassages({ passages, omitted }) {
  return [
    passages.map((passage) => h("p", { class: "value edit", dir: "auto" }, passage.map(marked))),
    omitted > 0 && aside(`${counted(omitted, "edited passage")} did not fit here.`),
  ];
}

/**
 * @param {BlobPart} content
 * @param {string} name
 */
function saveButton(content, name) {
  const blob = new Blob([content], { type: "application/octet-stream" });
  const href = URL.createObjectURL(blob);
  return actions(h("a", { class: "button", href, download: name }, `Download (${size(blob.size)})`));
}

/** @param {string} text */
function wholeText(text) {
  return [
    h("p", { class: "value panel", dir: "auto" }, withPlainLineEnds(text.slice(0, MAX_SHOWN_LENGTH))),
    text.length > MAX_SHOWN_LENGTH && aside("This is only the start. Download the value to read the rest."),
  ];
}

/** @param {Uint8Array} bytes */
function wholeBytes(bytes) {
  const text = new TextDecoder().decode(bytes);
  if (!/(?![\t\r\n])[\p{Cc}\ufffd]/u.test(text)) return [aside("Binary data, read as text:"), wholeText(text)];
  const digits = Array.from(bytes.subarray(0, MAX_SHOWN_BYTES), (byte) => byte.toString(16).padStart(2, "0"));
  return [
    aside(bytes.length > MAX_SHOWN_BYTES ? "The start of binary data" : "Binary data", ", in hexadecimal:"),
    h("p", { class: "value panel" }, h("code", {}, digits.join(" "))),
  ];
}

/**
 * @param {any} value
 * @param {string} name What to save it under, without an extension.
 */
export function wholeValue(value, name) {
  if (value === null || value === "") return h("p", {}, h("em", {}, value === null ? "NULL" : "empty"));
  if (typeof value.base64 === "string") {
    const bytes = Uint8Array.from(atob(value.base64), (character) => character.charCodeAt(0));
    return [wholeBytes(bytes), saveButton(bytes, `${name}.bin`)];
  }
  const text = typeof value === "object" ? JSON.stringify(value, null, 2) : String(value);
  return [wholeText(text), text.length > MIN_SAVED_LENGTH && saveButton(text, `${name}.txt`)];
}
