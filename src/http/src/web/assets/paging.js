// Long lists, a page at a time.

import { announce, fill, h } from "./dom.js";
import { number } from "./format.js";
import { addressAt, goToPlace, keepScroll, onPlace, placeOf } from "./place.js";

/** @typedef {import("./dom.js").Content} Content */

const PAGE_ROWS = 25;

/**
 * Shows `count` rows, of which `show` gives those from `start` up to `end`.
 * @param {string} parameter The parameter of the address that has the page's number.
 * @param {number} count
 * @param {(start: number, end: number) => Content} show
 */
export function pagedByNumber(parameter, count, show) {
  keepScroll();
  if (count <= PAGE_ROWS) return show(0, count);
  const element = h("div", { tabindex: -1 });
  const last = Math.ceil(count / PAGE_ROWS);
  const wanted = () => Math.min(Math.max(Number.parseInt(placeOf(parameter) ?? "", 10) || 1, 1), last);
  let page = 0;
  /** @type {(label: string, to: number) => Content} */
  const turn = (label, to) => h("button", {
    type: "button",
    disabled: to < 1 || to > last,
    onclick: () => {
      goToPlace({ [parameter]: to > 1 ? to : null });
      announce(open());
      if (element instanceof HTMLElement) element.focus({ preventScroll: true });
      element.scrollIntoView();
    },
  }, label);
  const open = () => {
    page = wanted();
    const [start, end] = [(page - 1) * PAGE_ROWS, Math.min(page * PAGE_ROWS, count)];
    const span = `${number(start + 1)} to ${number(end)} of ${number(count)}`;
    const pager = [turn("Previous", page - 1), h("span", {}, span), turn("Next", page + 1)];
    fill(element, show(start, end), h("div", { class: "pager" }, pager));
    return span;
  };
  onPlace(element, () => wanted() !== page && announce(open()));
  open();
  return element;
}

/**
 * Shows rows that are all at hand.
 * @template Row
 * @param {string} parameter The parameter of the address that has the page's number.
 * @param {Row[]} rows
 * @param {(rows: Row[]) => Content} show
 */
export function paged(parameter, rows, show) {
  return pagedByNumber(parameter, rows.length, (start, end) => show(rows.slice(start, end)));
}

/**
 * Links through a list that the node pages.
 * @param {string} parameter
 * @param {string | number | null} next
 */
export function cursorPager(parameter, next) {
  keepScroll();
  const isFirst = placeOf(parameter) === null;
  if (isFirst && next === null) return null;
  /** @type {(label: string, to: string | number | null) => Content} */
  const turn = (label, to) => h("a", { class: "button", href: addressAt({ [parameter]: to }) }, label);
  return h("div", { class: "pager" }, !isFirst && turn("First page", null), next !== null && turn("Next page", next));
}
