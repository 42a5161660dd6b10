// Values from a database, in which NULL, nothing and bytes each look their own.

import { h, prose } from "./dom.js";
import { size } from "./format.js";
import { editedPassages, lookAlike, spelledOut } from "./values.js";
import { aside } from "./widgets.js";

const MAX_LENGTH = 300;

/** @param {string} text */
function clipped(text) {
  return prose(text.length > MAX_LENGTH ? `${text.slice(0, MAX_LENGTH)}…` : text);
}

/** @param {any} value */
export function cellValue(value) {
  if (value === null || value === "") return h("em", {}, value === null ? "NULL" : "empty");
  if (typeof value !== "object") return clipped(String(value));
  if ("base64" in value) return h("em", {}, `${size(atob(value.base64).length)} of binary data`);
  if (!("bytes" in value)) return clipped(JSON.stringify(value));
  if (value.start === null) return h("em", {}, `${size(value.bytes)} of binary data`);
  return [clipped(value.start), " ", h("em", {}, `(${size(value.bytes)})`)];
}

/**
 * Whether `cellValue` leaves some of a value out.
 * @param {any} value
 */
export function isClipped(value) {
  if (typeof value !== "object" || value === null) return String(value).length > MAX_LENGTH;
  return "base64" in value || "bytes" in value || JSON.stringify(value).length > MAX_LENGTH;
}

/**
 * Of two long texts, only the passages that were edited.
 * @param {{before: any, after: any, edits?: import("./values.js").Edits}} field
 */
export function changedValue({ before, after, edits }) {
  if (edits) return editedPassages(edits);
  // Both may start alike, and would then look the same.
  if (isClipped(before) && isClipped(after)) return aside("It changed, but is too long to compare, or is not text.");
  // In JSON, an integer and a fraction can be the same number.
  if (typeof before === "number" && before === after) {
    return aside(`It is still ${before}, but is stored in another form, as 1.0 is for 1.`);
  }
  const isRetyped = typeof before !== typeof after && String(before) === String(after);
  const isUnseen = typeof before === "string" && typeof after === "string" && lookAlike(before, after);
  const shown = (value) => [
    isUnseen && value ? prose(spelledOut(value)) : cellValue(value),
    isRetyped && value !== null && (typeof value === "string" ? " (text)" : " (number)"),
  ];
  return h("p", { class: "value" }, h("del", {}, shown(before)), " ", h("ins", {}, shown(after)));
}
