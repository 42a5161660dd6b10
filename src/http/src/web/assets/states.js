// The state of a copy, a validator or a peer. It has a sign, so that it does not rest on colour or on one word.

import { h } from "./dom.js";
import { sign } from "./widgets.js";

/**
 * @param {"good" | "caution" | "bad" | "plain"} tone
 * @param {string} words
 */
export function stateBadge(tone, words) {
  return h("span", { class: `badge state ${tone}` }, sign(tone), words);
}
