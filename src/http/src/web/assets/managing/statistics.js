// How many captures there are, and how large, by collection, host, year and type.

import { address, list } from "../api.js";
import { h, literal, svg } from "../dom.js";
import { number, shortened, size } from "../format.js";
import { paged } from "../paging.js";
import { isCid, paths } from "../paths.js";
import { aside, empty, heading, link, region, section, table } from "../widgets.js";

/** @typedef {{key: string, captures: number, bytes: number}} Row */

const GROUPINGS = { collection: "Collection", year: "Year", type: "Type", host: "Host" };
const MAX_ROWS = 1000;

/**
 * @param {string} by
 * @param {string} title
 * @param {string?} collection
 */
async function chart(by, title, collection) {
  /** @type {Row[]} */
  const rows = await list(["stats", by], { collection, limit: MAX_ROWS });
  if (!rows.length) return empty("There is nothing to count.");
  const most = Math.max(1, ...rows.map((row) => row.captures));
  /** @param {Row} row */
  const bar = ({ captures }) => svg("svg", { class: "amount", "aria-hidden": "true" },
    svg("rect", { height: "100%", width: `${captures && Math.max(0.5, (100 * captures) / most)}%` }));
  /** @param {Row} row */
  const name = ({ key }) => (by === "host" && key !== "unknown" ? link(paths.search(key, "host", /** @type {string} */ (collection)), literal(key)) : literal(key, 80));
  /** @type {import("../widgets.js").Column<Row>[]} */
  const columns = [
    { title, kind: "main", cell: name },
    { title: "Captures", kind: "number", cell: (row) => number(row.captures) },
    { title: "Size", kind: "number", cell: (row) => size(row.bytes) },
    { title: "Share", cell: bar },
  ];
  return [
    h("div", { class: "amounts" }, paged(by, rows, (some) => table(columns, some))),
    aside(rows.length === MAX_ROWS && `These are the ${number(MAX_ROWS)} largest. `,
      link(address(["stats", by], { collection, csv: true }), `Save all by ${by} as CSV`)),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const collection = query.get("collection") || null;
  const within = collection && link(paths.collection(collection), literal(isCid(collection) ? shortened(collection) : collection));
  const shown = Object.entries(GROUPINGS).filter(([by]) => by !== "collection" || !collection);
  return [
    heading("Statistics", { lead: ["Captures and the size of their content", within && [", in ", within], "."] }),
    shown.map(([by, title]) => section(`By ${by}`, region(() => chart(by, title, collection), "Counting…"))),
  ];
}
