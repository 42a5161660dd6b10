// Values from a database, in which NULL, nothing and bytes each look their own.

import { h, prose } from "./dom.js";
import { size } from "./format.js";

const MAX_LENGTH = 300;
/** How much of what two texts share is shown on each side of their difference. */
const CONTEXT = 40;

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
  return [value.start && clipped(value.start), " ", h("em", {}, `(${size(value.bytes)})`)];
}

/**
 * Of two long texts, only the part around what differs.
 * @param {any} before
 * @param {any} after
 */
export function changedValue(before, after) {
  const pair = (old, now) => [h("del", {}, old), " ", h("ins", {}, now)];
  const [old, now] = [before, after].map((it) => it?.start ?? it);
  const isLong = (text) => typeof text === "string" && text.length > 2 * CONTEXT;
  if (!isLong(old) || !isLong(now) || old === now) return pair(cellValue(before), cellValue(after));
  let start = 0;
  let end = 0;
  while (old[start] === now[start]) start += 1;
  while (start + end < Math.min(old.length, now.length) && old.at(-1 - end) === now.at(-1 - end)) end += 1;
  const part = (text) => `…${text.slice(Math.max(0, start - CONTEXT), text.length - end + CONTEXT)}…`;
  return pair(clipped(part(old)), clipped(part(now)));
}
