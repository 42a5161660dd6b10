// One collection or crawl: its versions, sites and URLs, and its exports.

import { address, ask, rowsOf } from "../api.js";
import { fill, h, literal, prose } from "../dom.js";
import { moment, number, period, shortened, shortIdentifier } from "../format.js";
import { byKind, collectionOf, contentsInWords } from "../holdings.js";
import { searchForm, urlList } from "../listing.js";
import { fileList, presentation } from "../managing/presenting.js";
import { paged } from "../paging.js";
import { isCid, paths } from "../paths.js";
import { keepPlace, placeOf } from "../place.js";
import { action, actions, aside, empty, heading, link, region, section, table } from "../widgets.js";

/** Counting by site reads the whole listing, so beyond this it waits to be asked for. */
const MAX_CAPTURES_COUNTED_UNASKED = 5000;

const EXPORTS = { warc: "WARC", wacz: "WACZ", csv: "Article texts, CSV", cdxj: "Index, CDXJ", car: "CAR" };

/** @param {import("../holdings.js").Version[]} versions */
function versionTable(versions) {
  const rows = versions.map((version, index) => ({
    ...version,
    ordinal: versions.length - index,
    earlier: versions[index + 1]?.adds,
  }));
  const changes = ({ earlier, adds, ordinal }) =>
    earlier ? link(paths.compare(earlier, adds), `Compare with crawl ${ordinal - 1}`) : "The first crawl";
  const columns = [
    { title: "Crawl", kind: "main", cell: (row) => link(paths.collection(row.adds), `Crawl ${row.ordinal}`) },
    { title: "Added", cell: (row) => moment(row.time) },
    { title: "Captures", kind: "number", cell: (row) => (row.captures == null ? "?" : number(row.captures)) },
    { title: "Version", cell: (row) => link(paths.collection(row.cid), shortIdentifier(row.cid)) },
    { title: "Changes", cell: changes },
  ];
  return paged("versions", rows, (page) => table(columns, page));
}

/** @param {import("../holdings.js").Version[]} snapshots */
function snapshotTable(snapshots) {
  const rows = snapshots.map(({ adds, snapshot }, index) => ({ ...snapshot, adds, earlier: snapshots[index + 1]?.adds }));
  const changes = ({ earlier, adds }) =>
    earlier ? link(paths.snapshotDiff(earlier, adds), "What changed") : "The first snapshot";
  const columns = [
    { title: "Taken", kind: "main", cell: (row) => link(paths.snapshot(row.adds), moment(row.taken)) },
    { title: "Files", kind: "number", cell: (row) => number(row.files) },
    { title: "Rows", kind: "number", cell: (row) => number(row.rows) },
    { title: "Changes", cell: changes },
  ];
  return paged("snapshots", rows, (page) => table(columns, page));
}

/** @param {string} name */
async function siteTable(name) {
  const sites = new Map();
  for await (const { url, time } of rowsOf(["ls", name])) {
    const host = /^https?:\/\/(?:[^/?#]*@)?([^/?#]+)/i.exec(url)?.[1].toLowerCase();
    if (!host) continue;
    const site = sites.get(host) ?? { host, captures: 0, first: null, last: null };
    site.captures += 1;
    if (time && (!site.first || time < site.first)) site.first = time;
    if (time && (!site.last || time > site.last)) site.last = time;
    sites.set(host, site);
  }
  if (!sites.size) return empty("It has nothing from a web site that can be shown.");
  const search = ({ host }) => link(paths.search(host, "host", name), literal(host));
  const columns = [
    { title: "Site", kind: "main", cell: search },
    { title: "Captures", kind: "number", cell: (site) => number(site.captures) },
    { title: "Captured", cell: (site) => period(site.first, site.last) },
  ];
  const largestFirst = [...sites.values()].sort((a, b) => b.captures - a.captures);
  return paged("sites", largestFirst, (rows) => table(columns, rows));
}

/**
 * @param {string} name
 * @param {boolean} isSmall
 */
function sites(name, isSmall) {
  const counting = () => region(() => siteTable(name), "Counting…");
  if (isSmall || placeOf("count") === "sites") return counting();
  const place = h("div", { tabindex: -1 });
  const onclick = () => {
    keepPlace({ count: "sites" });
    fill(place, counting()).focus();
  };
  return fill(place, h("button", { type: "button", onclick }, "Count the captures of each site"));
}

/**
 * A crawl has no versions, and the node refuses to list them.
 * @param {string} name
 */
async function versionsOf(name) {
  try {
    return await collectionOf(name);
  } catch (error) {
    if (error.status === 400 && isCid(name)) return { versions: [] };
    throw error;
  }
}

/**
 * @param {URLSearchParams} query
 * @param {string} name
 */
export function render(query, name) {
  const title = h("div", {}, heading(literal(isCid(name) ? shortened(name) : name), { kind: "Collection" }));
  const urls = async () =>
    (await urlList({ q: "", collection: name, after: query.get("after") })) ?? empty("It has no capture that can be shown.");
  const download = ([format, label]) => action(address(["export", name], { format }), label);
  const content = async () => {
    if (isCid(name) && (await ask(["snapshot", name], { if_any: true }))?.root === name) {
      return location.replace(paths.snapshot(name));
    }
    const { versions: all, about } = await versionsOf(name);
    const { crawls: versions, snapshots } = byKind(all);
    const captures = about?.captures;
    const lead = about && [about.title && [literal(about.name), ": "], contentsInWords(all, captures)];
    fill(title, about
      ? heading(about.title ? prose(about.title) : literal(about.name), { kind: "Collection", lead })
      : heading(shortened(name), { kind: "Crawl" }));
    const snapshotList = snapshots.length > 0 && section("Snapshots", snapshotTable(snapshots));
    const curate = about?.may_change && action(paths.curate(about.name), "Manage this collection");
    if (snapshotList && !versions.length) return [presentation(about), curate && actions(curate), snapshotList];
    const addresses = section("Pages and other addresses", searchForm({ collection: name }), region(urls));
    if (query.has("after")) {
      return [h("p", { class: "links" }, link(paths.collection(name), "Back to the overview")), addresses];
    }
    const parts = Object.entries({
      Versions: versions.length > 0 && section("Versions", versionTable(versions)),
      Snapshots: snapshotList,
      Sites: section("Sites", sites(name, versions.length > 0 && captures <= MAX_CAPTURES_COUNTED_UNASKED)),
      Files: section("Files", fileList(name)),
      Export: section("Export",
        aside("WARC and WACZ suit other archive tools. A CAR also holds the evidence of each commit."),
        actions(Object.entries(EXPORTS).map(download))),
    }).filter(([, part]) => part);
    return [
      about && presentation(about),
      actions(action(paths.compare(name), "Compare with another"), action(paths.statistics(name), "Statistics"), curate,
        h("p", { class: "links" }, parts.map(([label]) => link(`#${label.toLowerCase()}`, label)))),
      addresses,
      parts.map(([label, part]) => h("div", { id: label.toLowerCase() }, part)),
    ];
  };
  return [title, region(content)];
}
