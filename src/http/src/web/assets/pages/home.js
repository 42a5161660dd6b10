// The front page: search, totals, and what the archive holds.

import { ask } from "../api.js";
import { h, literal, prose } from "../dom.js";
import { counted, day, identifier, member, number, size } from "../format.js";
import { contentsInWords, holdings } from "../holdings.js";
import { searchForm } from "../listing.js";
import { paged } from "../paging.js";
import { paths } from "../paths.js";
import { aside, empty, figures, heading, link, region, section, table } from "../widgets.js";

async function totals() {
  const stats = await ask("stats");
  return figures({
    "Captures": number(stats.captures),
    "Crawls": number(stats.crawls),
    "Content": size(stats.content_bytes),
    "Blocks in the ledger": number(stats.height),
  });
}

/** @param {import("../holdings.js").Collection} collection */
function card({ id, name, isOwn, versions, about }) {
  const copy = about.owner ? ["A copy for ", member({ key: about.owner, name: about.owner_name })] : "A pinned copy";
  return h("li", {},
    link(paths.collection(id), about.title ? prose(about.title) : literal(name)),
    about.title && aside(literal(name)),
    h("p", {}, contentsInWords(versions, about.captures)),
    aside(isOwn ? "Updated" : [copy, ", updated"], ` on ${day(about.changed)}`));
}

async function shelves() {
  const { collections, crawls, incomplete } = await holdings();
  const crawl = { title: "Crawl", kind: "main", cell: (cid) => link(paths.collection(cid), identifier(cid)) };
  return [
    section("Collections",
      collections.length
        ? paged("collections", collections, (rows) => h("ul", { class: "cards" }, rows.map(card)))
        : empty("There are no collections yet. ", link("/upload", "Upload a crawl"), " to start one."),
      incomplete > 0 && aside(`Still being fetched from peers: ${counted(incomplete, "item")}.`)),
    crawls.length > 0 && section("Crawls in no collection", paged("crawls", crawls, (rows) => table([crawl], rows))),
  ];
}

export function render() {
  const lead = "Read a page as it was, see what changed, and check that the record has not been altered.";
  return [heading("Look up a page in the archive", { lead }), searchForm(), region(totals), region(shelves)];
}
