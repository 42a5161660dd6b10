// Finding URLs: the search form, and the list that answers it.

import { ask } from "./api.js";
import { announce, h, literal } from "./dom.js";
import { counted, day, number, statusInWords } from "./format.js";
import { paths } from "./paths.js";
import { cursorPager, field, link, table } from "./widgets.js";

const PAGE_URLS = 50;
const MAX_URL_LENGTH = 300;

const MATCHES = {
  prefix: "Starts with this",
  exact: "Exactly this",
  host: "The whole site",
  domain: "Site and subdomains",
};

/**
 * A URL in a list, which leads to its timeline.
 * @param {string} url
 * @param {string} [href]
 */
export function urlLink(url, href = paths.timeline(url)) {
  return link(href, literal(url, MAX_URL_LENGTH));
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
    h("button", { class: "primary" }, "Search"));
}

/**
 * One page of the URLs that match, or null if there are none.
 * @param {{q: string, match?: string, collection: string?, after: string?}} search
 */
export async function urlList({ q, match, collection, after }) {
  const { urls, next } = await ask("search", { url: q, match, collection, after, limit: PAGE_URLS });
  announce(`${counted(urls.length, "address", "addresses")} listed`);
  if (!urls.length && next == null) return null;
  const answer = (row) => [statusInWords(row.status), row.media_type && [", ", literal(row.media_type, 40)]];
  const columns = [
    { title: "Address", kind: "main", cell: (row) => urlLink(row.url) },
    { title: "Captures", kind: "number", cell: (row) => number(row.captures) },
    { title: "First", cell: (row) => day(row.first) },
    { title: "Latest", cell: (row) => link(paths.capture(row.cid), day(row.last)) },
    { title: "Latest answer", cell: answer },
  ];
  return [table(columns, urls), cursorPager("after", next)];
}
