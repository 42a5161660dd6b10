// The reading view's entries in the tab's history, and the reader's place in each.

import { recall, remember } from "../memory.js";
import { withQuery } from "../paths.js";

const MAX_PLACES = 200;

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} cid The capture to show, or the one whose link is followed.
 * @property {string?} link The address that the link leads to, as long as no capture is known for it.
 * @property {string?} variant The one that the reader is in, to which the page's links lead back.
 * @property {string} fragment With its `#`, or empty.
 */

/** @typedef {{left: number, top: number, width: number}} Place */

/** @type {Map<string, Place>} */
const places = new Map(recall("places"));
addEventListener("pagehide", () => remember("places", [...places].slice(-MAX_PLACES)));

/** @param {unknown} text */
export function asVariant(text) {
  return typeof text === "string" && /^(~[\w-]{1,40}){1,40}$/.test(text) ? text : null;
}

/** @param {unknown} text */
export function asFragment(text) {
  return typeof text === "string" && text.startsWith("#") ? text : "";
}

/** @param {unknown} text @returns {Pick<Entry, "link" | "fragment"> | null} */
export function asLink(text) {
  if (typeof text !== "string" || !/^https?:\/\//.test(text)) return null;
  const [link] = text.split("#");
  return { link, fragment: text.slice(link.length) };
}

/** @param {Omit<Entry, "id">} parts @returns {Entry} */
export function newEntry(parts) {
  return { ...parts, id: Math.random().toString(36).slice(2) };
}

/** @returns {Entry} */
export function currentEntry() {
  const query = new URLSearchParams(location.search);
  return history.state ?? newEntry({
    cid: decodeURIComponent(location.pathname.split("/")[2]),
    link: asLink(query.get("link"))?.link ?? null,
    variant: asVariant(query.get("in")),
    fragment: location.hash,
  });
}

/** @param {Omit<Entry, "id">} entry */
export function pathOf({ cid, link, variant, fragment }) {
  return withQuery(`/read/${encodeURIComponent(cid)}`, { in: variant, link }) + fragment;
}

/** @param {string} id */
export function placeOf(id) {
  return places.get(id);
}

/** @param {string} id @param {Place} place */
export function keepPlace(id, place) {
  places.delete(id);
  places.set(id, place);
}
