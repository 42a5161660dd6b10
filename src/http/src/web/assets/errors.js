// Errors in a reader's words. They are chosen by code, since the node's own messages are for operators.

import { prose } from "./dom.js";
import { moment } from "./format.js";

/** @typedef {{ground: string, until: string?, reason: string?}} Withholding */
/** @typedef {{title: string, detail: import("./dom.js").Content}} Words */

/**
 * @param {Withholding} withholding
 * @param {string} [subject]
 * @param {boolean} [isPlural]
 * @returns {Words}
 */
export function groundInWords({ ground, until, reason }, subject = "This content", isPlural = false) {
  const [is, was] = isPlural ? ["are", "were"] : ["is", "was"];
  /** @type {Record<string, [string, string]>} */
  const grounds = {
    erased: [`${was} erased`, "The archive held this, and its keeper has destroyed it for good."],
    blocked: [`${is} blocked`, "The archive's keeper withholds this from readers."],
    embargoed: [`${is} under embargo`, `The archive withholds this until ${moment(until)} UTC.`],
    credentials: [`${is} withheld`, "A password or a key was recorded with this."],
  };
  const [state, meaning] = grounds[ground] ?? [`${is} withheld`, "The archive does not give this out."];
  return { title: `${subject} ${state}`, detail: [meaning, reason && [" The reason given is “", prose(reason), "”."]] };
}

/**
 * @param {any} error
 * @returns {Words & {tone: "bad" | "caution" | "plain"}}
 */
export function errorInWords(error) {
  if (error.answer?.withheld) return { tone: "caution", ...groundInWords(error.answer.withheld) };
  return { tone: "bad", title: "That did not work", detail: error.message };
}
