// Narrowing a search by date, status and type.

import { h } from "./dom.js";
import { placeOf } from "./place.js";
import { field } from "./widgets.js";

const NAMES = ["from", "to", "status", "type"];
const STATUSES = { "": "Any", "2xx": "Served", "3xx": "Redirect", "4xx": "Not found or refused", "5xx": "Server error" };
const TYPES = { "": "Any", html: "Pages", pdf: "PDF", image: "Pictures", video: "Video", audio: "Sound", json: "JSON" };

/** The filters in the page's address, as the API takes them. */
export function chosenFilters() {
  return Object.fromEntries(NAMES.map((name) => [name, placeOf(name)]).filter(([, value]) => value));
}

/**
 * A value from the address that the list lacks gets an option of its own.
 * @param {string} name
 * @param {Record<string, string>} labels
 */
function choice(name, labels) {
  const chosen = placeOf(name) ?? "";
  const options = Object.entries({ [chosen]: chosen, ...labels }).sort(([a], [b]) => Number(b === "") - Number(a === ""));
  const items = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return /** @type {HTMLElement} */ (h("select", { name }, items));
}

export function filterFields() {
  /** @param {string} name */
  const date = (name) => /** @type {HTMLElement} */ (h("input", { type: "date", name, value: placeOf(name) }));
  return h("details", { class: "filters", open: Object.keys(chosenFilters()).length > 0 },
    h("summary", {}, "Dates, answer and type"),
    h("div", { class: "inline" },
      field("From", date("from")),
      field("Up to", date("to")),
      field("Answer", choice("status", STATUSES)),
      field("Type", choice("type", TYPES))));
}
