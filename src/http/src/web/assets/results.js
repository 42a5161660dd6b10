// What came of each of the files that a reader gave, under its name.

import { h, literal } from "./dom.js";
import { errorInWords } from "./errors.js";
import { notice } from "./widgets.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {"good" | "caution" | "bad" | "plain"} Tone */
/**
 * @typedef {object} Result
 * @property {File} file
 * @property {Tone} tone
 * @property {string} title
 * @property {Content[]} paragraphs
 * @property {Content} [notes] What a reader must see with it.
 * @property {Content} [details] Among several results, these are folded away.
 */

/**
 * @param {File} file
 * @param {unknown} error
 * @param {Record<string, Content>} [meanings]
 * @returns {Result}
 */
export function failedResult(file, error, meanings) {
  const { tone, title, detail } = errorInWords(error, meanings);
  return { file, tone, title, paragraphs: [detail] };
}

/**
 * The sum of several results. It is good only if each of them is.
 * @param {Result[]} results
 * @param {string} title
 */
export function summary(results, title) {
  const tones = new Set(results.map((it) => it.tone));
  const tone = tones.has("bad") ? "bad" : tones.size === 1 && tones.has("good") ? "good" : "caution";
  return notice(tone, title);
}

/**
 * @param {Result} result
 * @param {boolean} isFolded
 */
export function resultSection({ file, tone, title, paragraphs, notes, details }, isFolded) {
  return h("section", { class: "result", "aria-label": file.name },
    h("h2", {}, literal(file.name)),
    notice(tone, title, ...paragraphs),
    notes,
    details && isFolded ? h("details", {}, h("summary", {}, "Details"), details) : details);
}
