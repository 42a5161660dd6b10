// Says that content is withheld, and why. The node never tells of excluded or closed content.

import { ask } from "./api.js";
import { groundInWords } from "./errors.js";
import { counted } from "./format.js";
import { notice } from "./widgets.js";

/** @typedef {import("./errors.js").Withholding & {captures: number}} WithheldCaptures */

/**
 * @param {WithheldCaptures} withheld
 * @param {string} place What the captures belong to, as in "of this address".
 */
export function withheldNotice(withheld, place) {
  const subject = withheld.captures ? `${counted(withheld.captures, "capture")} ${place}` : "This address";
  const { title, detail } = groundInWords(withheld, subject, withheld.captures > 1);
  return notice("caution", title, detail);
}

/**
 * One notice for each ground on which captures of a URL are withheld. There are none if nothing is.
 * @param {string} url With or without a scheme.
 * @param {string?} [collection]
 * @returns {Promise<HTMLElement[]>}
 */
export async function withheldNotices(url, collection) {
  /** @type {{withheld: WithheldCaptures[]}} */
  const { withheld } = await ask("withheld", { url, collection });
  return withheld.map((it) => withheldNotice(it, "of this address"));
}
