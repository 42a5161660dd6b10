// Numbers, times and identifiers as a reader meets them.

import { h, literal } from "./dom.js";

const LOCALE = "en-GB";
const DAY = new Intl.DateTimeFormat(LOCALE, { dateStyle: "long", timeZone: "UTC" });
const CLOCK = new Intl.DateTimeFormat(LOCALE, { timeStyle: "medium", timeZone: "UTC" });
const UNITS = ["kB", "MB", "GB", "TB", "PB"];

/** @param {number} value */
export function number(value) {
  return value.toLocaleString(LOCALE);
}

/**
 * @param {number} count
 * @param {string} noun
 * @param {string} [plural]
 */
export function counted(count, noun, plural = `${noun}s`) {
  return `${number(count)} ${count === 1 ? noun : plural}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole && (100 * part) / whole;
  if (share > 0 && share < 0.1) return "<0.1%";
  return share > 99.9 && share < 100 ? ">99.9%" : `${Number(share.toFixed(1))}%`;
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1000) return counted(bytes, "byte");
  const power = Math.min(Math.floor(Math.log10(bytes) / 3), UNITS.length);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${UNITS[power - 1]}`;
}

/** @param {string?} time */
export function day(time) {
  const date = new Date(time ?? NaN);
  return Number.isNaN(date.getTime()) ? "an unknown date" : DAY.format(date);
}

/** @param {string?} time */
export function moment(time) {
  const date = new Date(time ?? NaN);
  return Number.isNaN(date.getTime()) ? "an unknown date" : `${DAY.format(date)}, ${CLOCK.format(date)}`;
}

/**
 * @param {string?} first
 * @param {string?} last
 */
export function period(first, last) {
  return day(first) === day(last) ? day(first) : `${day(first)} to ${day(last)}`;
}

/**
 * The node's messages are clauses. One that starts with a URL or a file's name keeps its case.
 * @param {string} clause
 */
export function sentence(clause) {
  const text = clause.replace(/^[a-z](?=[a-z]*( |$))/, (initial) => initial.toUpperCase());
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

/** @param {number?} status */
export function statusInWords(status) {
  if (status == null) return "none recorded";
  const particular = { 206: "part only", 304: "not modified", 404: "not found", 410: "gone" }[status];
  const general = { 2: "served", 3: "redirect", 4: "refused", 5: "server error" }[Math.floor(status / 100)];
  return `${status} ${particular ?? general ?? ""}`.trim();
}

/**
 * A CID, key or hash in full.
 * @param {string} id
 */
export function identifier(id) {
  return h("code", { class: "identifier" }, id);
}

/**
 * Both ends of an id, since all CIDs start alike.
 * @param {string} id
 */
export function shortened(id) {
  return id.length > 20 ? `${id.slice(0, 8)}…${id.slice(-8)}` : id;
}

/** @param {string} id */
export function shortIdentifier(id) {
  return h("code", { title: id }, shortened(id));
}

/**
 * A member of a chain. Its key goes with its name, as names need not differ.
 * @param {{key: string, name?: string}} member
 */
export function member({ key, name }) {
  return h("span", {}, name ? [literal(name), " "] : "Key ", shortIdentifier(key));
}
