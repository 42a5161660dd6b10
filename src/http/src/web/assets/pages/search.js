// The archived URLs that match what a reader typed.

import { literal } from "../dom.js";
import { chosenFilters } from "../filters.js";
import { shortened } from "../format.js";
import { searchForm, urlList } from "../listing.js";
import { isCid, paths } from "../paths.js";
import { aside, empty, heading, link, region } from "../widgets.js";
import { withheldNotices } from "../withheld.js";

/** @param {{q: string, match: string, collection: string?}} search */
function nothing({ q, match, collection }) {
  if (Object.keys(chosenFilters()).length) return empty("No capture matches with these dates, this answer and this type.");
  if (!q) return empty("There is no capture here that can be shown.");
  return empty("Nothing here matches ", literal(q), ". ",
    match !== "domain" && [link(paths.search(q, "domain", collection), "Search the whole site"), ", or "],
    link(paths.timeline(q), match === "domain" ? "See" : "see", " whether other archives hold it"),
    ".");
}

/** @param {{q: string, match: string, collection: string?, after: string?}} search */
async function results(search) {
  const { q, collection } = search;
  const [list, withheld] = await Promise.all([urlList(search), q ? withheldNotices(q, collection) : []]);
  return list || withheld.length ? [withheld, list] : nothing(search);
}

/** @param {URLSearchParams} query */
export function render(query) {
  const search = {
    q: (query.get("q") ?? "").trim(),
    match: query.get("match") || "prefix",
    collection: query.get("collection") || null,
    after: query.get("after"),
  };
  const { q, match, collection } = search;
  if (isCid(q)) {
    location.replace(paths.capture(q));
    return null;
  }
  return [
    heading("Search"),
    searchForm(search),
    collection && aside(
      "Only in ",
      link(paths.collection(collection), literal(isCid(collection) ? shortened(collection) : collection)),
      ". ",
      link(paths.search(q, match), "Search the whole archive")),
    region(() => results(search), "Searching…"),
  ];
}
