// The verdicts of docs/changes.md in a reader's words. Each has a symbol, so that none rests on colour.

import { h } from "./dom.js";

/** @typedef {{symbol: string, label: string, meaning: string}} Verdict */

/** @type {Record<string, Verdict>} The weightiest come first. */
const VERDICTS = {
  edited: { symbol: "≠", label: "Edited", meaning: "The headline, the article or the file differs." },
  gone: { symbol: "×", label: "Gone", meaning: "The site says that the page no longer exists." },
  walled: { symbol: "!", label: "Walled", meaning: "A login page, paywall or error stands in its place." },
  moved: { symbol: "→", label: "Moved", meaning: "The address now leads somewhere else." },
  unknown: { symbol: "?", label: "Unknown", meaning: "The captures are too incomplete to tell." },
  new: { symbol: "+", label: "New", meaning: "No earlier capture of the page can be shown." },
  absent: { symbol: "−", label: "Absent", meaning: "The later crawl did not get it, or its capture is withheld." },
  furniture: { symbol: "≈", label: "Boilerplate", meaning: "Only menus, adverts or the like differ." },
  unchanged: { symbol: "=", label: "Unchanged", meaning: "The headline and article are the same." },
  identical: { symbol: "=", label: "Identical", meaning: "Every byte is the same." },
  variant: { symbol: "~", label: "Variant", meaning: "It is in another language or form." },
};

export const VERDICT_ORDER = Object.keys(VERDICTS);

/** @param {string} name */
export function verdict(name) {
  return VERDICTS[name] ?? { symbol: "?", label: name, meaning: "" };
}

/** @param {string} name */
export function badge(name) {
  const { symbol, label } = verdict(name);
  return h("span", { class: "badge", "data-verdict": name },
    h("span", { class: "symbol", "aria-hidden": "true" }, symbol),
    label);
}

/** @param {string[]} names */
export function legend(names) {
  const entry = (name) => h("li", {}, badge(name), h("span", {}, verdict(name).meaning));
  return h("ul", { class: "legend" }, VERDICT_ORDER.filter((name) => names.includes(name)).map(entry));
}
