// Finding URLs: the search form, and the list that answers it.

import { ask } from "./api.js";
import { announce, h, literal, prose } from "./dom.js";
import { chosenFilters, filterFields } from "./filters.js";
import { counted, day, number, statusInWords } from "./format.js";
import { cursorPager } from "./paging.js";
import { paths } from "./paths.js";
import { addressAt, placeOf } from "./place.js";
import { aside, empty, field, link, table } from "./widgets.js";

const PAGE_URLS = 50;
const MAX_URL_LENGTH = 300;

const MATCHES = {
  prefix: "Starts with this",
  exact: "Exactly this",
  host: "The whole site",
  domain: "Site and subdomains",
};

/** What a list can show, by the API's name for it. */
const SELECTIONS = { "pages-first": "Everything", "pages": "Only pages", "files": "Only other files" };

/**
 * A URL in a list, which leads to its timeline.
 * @param {string} url
 * @param {string} [href]
 */
export function urlLink(url, href = paths.timeline(url)) {
  return link(href, literal(url, MAX_URL_LENGTH));
}

/**
 * The other addresses of a page, such as its http form.
 * @param {string} label
 * @param {(string | null | undefined)[]} forms
 * @param {string} url
 */
export function otherForms(label, forms, url) {
  const others = forms.filter((form) => form && form !== url);
  return others.length > 0 && aside(label, others.map((form, index) => [index ? ", " : " ", literal(form, MAX_URL_LENGTH)]));
}

/** @param {{q?: string, match?: string, collection?: string?}} [current] */
export function searchForm({ q, match, collection } = {}) {
  const address = h("input", {
    type: "search",
    name: "q",
    value: q,
    placeholder: "example.org/news",
    inputmode: "url",
    autocapitalize: "none",
    spellcheck: "false",
  });
  const option = ([value, label]) => h("option", { value, selected: value === match }, label);
  return h("form", { class: "inline search", role: "search", action: "/search" },
    field("Web address, or the start of one", address),
    match && field("Match", h("select", { name: "match" }, Object.entries(MATCHES).map(option))),
    collection && h("input", { type: "hidden", name: "collection", value: collection }),
    h("button", { class: "primary" }, "Search"),
    match && filterFields());
}

/** @param {string} current */
function selectionLinks(current) {
  const choice = ([show, label]) =>
    h("a", { href: addressAt({ show, after: null }), "aria-current": show === current && "true" }, label);
  return h("p", { class: "links selections" }, Object.entries(SELECTIONS).map(choice));
}

/**
 * One page of the URLs that match, or null if there are none. The address's `show` narrows them.
 * @param {{q: string, match?: string, collection: string?, after: string?}} search
 */
export async function urlList({ q, match, collection, after }) {
  const show = Object.keys(SELECTIONS).find((it) => it === placeOf("show")) ?? "pages-first";
  let found = { urls: [], next: after };
  // The node passes over only so many pages in one answer.
  do found = await ask("urls", { url: q, match, collection, show, after: found.next, limit: PAGE_URLS, ...chosenFilters() });
  while (!found.urls.length && found.next != null);
  const { urls, next } = found;
  announce(`${counted(urls.length, "address", "addresses")} listed`);
  if (!urls.length) {
    if (show === "pages-first" && after == null) return null;
    return [selectionLinks(show), empty("There are none to list."), cursorPager("after", null)];
  }
  const title = ({ page }) => link(paths.read(page.cid), page.title ? prose(page.title) : "Untitled page");
  const answer = (row) => [statusInWords(row.status), row.media_type && [", ", literal(row.media_type, 40)]];
  const columns = [
    { title: "Address", kind: "main", cell: (row) => [urlLink(row.url), otherForms("Also at", row.addresses, row.url)] },
    { title: "Captures", kind: "number", cell: (row) => number(row.captures) },
    { title: "First", cell: (row) => day(row.first) },
    { title: "Latest", cell: (row) => link(paths.capture(row.cid), day(row.last)) },
    { title: "Latest answer", cell: answer },
  ];
  const [pages, files] = [urls.filter((row) => row.page), urls.filter((row) => !row.page)];
  return [
    selectionLinks(show),
    h("div", { class: "urls" },
      pages.length > 0 && table([{ title: "Page", kind: "title", cell: title }, ...columns], pages),
      pages.length > 0 && files.length > 0 && h("p", { class: "kind" }, "Other files"),
      files.length > 0 && table(columns, files)),
    cursorPager("after", next),
  ];
}
