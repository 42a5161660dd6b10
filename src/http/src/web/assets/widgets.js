// The parts that pages are made of.

import { fill, h, visible } from "./dom.js";
import { errorInWords } from "./errors.js";

/** @typedef {import("./dom.js").Content} Content */

const SIGNS = { good: "✓", caution: "!", bad: "×", plain: "i" };

/** @param {string} title */
export function setTitle(title) {
  document.title = `${visible(title)} · warchain`;
}

/**
 * A page's heading, which also names its tab.
 * @param {Content} title
 * @param {{kind?: string, lead?: Content}} [around]
 */
export function heading(title, { kind, lead } = {}) {
  const element = h("h1", {}, title);
  setTitle(kind ? `${kind}: ${element.textContent}` : element.textContent);
  return h("hgroup", {},
    kind && h("p", { class: "kind" }, kind),
    element,
    lead && h("p", { class: "lead" }, lead));
}

/**
 * @param {string} title
 * @param {...Content} content
 */
export function section(title, ...content) {
  return h("section", { "aria-label": title }, h("h2", {}, title), content);
}

/** @param {keyof SIGNS} tone */
export function sign(tone) {
  return h("span", { class: `sign ${tone}`, "aria-hidden": "true" }, SIGNS[tone]);
}

/**
 * @param {keyof SIGNS} tone
 * @param {string} title
 * @param {...Content} paragraphs
 */
export function notice(tone, title, ...paragraphs) {
  return h("div", { class: `notice ${tone}` },
    sign(tone),
    h("div", {}, h("strong", {}, title), paragraphs.map((text) => text && h("p", {}, text))));
}

/**
 * @param {Error} error
 * @param {() => void} [retry]
 */
export function failure(error, retry) {
  const again = retry && h("button", { type: "button", onclick: retry }, "Try again");
  const { tone, title, detail } = errorInWords(error);
  return h("div", { role: "alert" }, notice(tone, title, detail, again));
}

/** @param {...Content} content */
export function empty(...content) {
  return h("p", { class: "empty" }, content);
}

/** @param {...Content} content */
export function aside(...content) {
  return h("p", { class: "aside" }, content);
}

/**
 * @param {string} href
 * @param {...Content} content
 */
export function link(href, ...content) {
  return h("a", { href }, content);
}

/**
 * A link that looks like a button.
 * @param {string} href
 * @param {string} label
 * @param {{primary?: boolean}} [options]
 */
export function action(href, label, { primary } = {}) {
  return h("a", { href, class: primary ? "button primary" : "button" }, label);
}

/** @param {...Content} content */
export function actions(...content) {
  return h("div", { class: "actions" }, content);
}

/**
 * A part that waits, and then shows its content or why it has none.
 * @param {() => Promise<Content>} load
 * @param {string} [waiting]
 */
export function region(load, waiting = "Loading…") {
  const element = h("div", { class: "region", tabindex: -1 });
  const retry = () => {
    element.focus();
    attempt();
  };
  const attempt = async () => {
    element.setAttribute("aria-busy", "true");
    fill(element, h("p", { class: "waiting" }, waiting));
    const mayPass = (error) => !error.status || error.status === 429 || error.status >= 500;
    fill(element, await load().catch((error) => failure(error, mayPass(error) && retry)));
    element.removeAttribute("aria-busy");
  };
  attempt();
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control It must have a name.
 * @param {Content} [hint]
 */
export function field(label, control, hint) {
  control.id = `field-${control.name}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div", { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("p", { class: "aside", id: `${control.id}-hint` }, hint));
}

/** @param {Record<string, Content>} values Those without content are left out. */
export function facts(values) {
  const rows = Object.entries(values).filter(([, value]) => value || value === 0);
  return h("dl", { class: "facts" }, rows.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** @param {Record<string, string>} values */
export function figures(values) {
  const figure = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "figures" }, Object.entries(values).map(figure));
}

/**
 * @template Row
 * @typedef {{title: string, cell: (row: Row) => Content, kind?: "main" | "number"}} Column
 */

/**
 * On a phone each row is a card, whose cells carry their column's title.
 * @template Row
 * @param {(Column<Row> | false)[]} wanted
 * @param {Row[]} rows
 */
export function table(wanted, rows) {
  const columns = wanted.filter(Boolean);
  const cells = (row) =>
    columns.map(({ title, cell, kind }) => h("td", { class: kind, "data-title": title }, cell(row)));
  const titles = columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  return h("table", {},
    h("thead", {}, h("tr", {}, titles)),
    h("tbody", {}, rows.map((row) => h("tr", {}, cells(row)))));
}
