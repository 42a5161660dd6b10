// The files, tables and rows that differ between two snapshots of a site.

import { ask } from "../api.js";
import { cellValue, changedValue } from "../cells.js";
import { h, literal } from "../dom.js";
import { number, sentence } from "../format.js";
import { paths } from "../paths.js";
import { action, actions, aside, cursorPager, empty, heading, region, section, table } from "../widgets.js";

const KINDS = { files: "Files", directories: "Directories", definitions: "Tables and views", rows: "Rows" };

/** @param {{change: string, fields: {name: string, before: unknown, after: unknown}[]}} difference */
function details({ change, fields }) {
  const value = ({ before, after }) =>
    change === "changed" ? changedValue(before, after) : cellValue(change === "added" ? after : before);
  const lines = fields.map((it) => h("p", { class: "aside" }, literal(it.name), ": ", value(it)));
  return change === "changed" ? lines : h("details", {}, h("summary", {}, "Show"), lines);
}

/** @param {URLSearchParams} query */
async function differences(query) {
  const sum = await ask("snapshot-diff", { before: query.get("before"), after: query.get("after"), from: query.get("from") });
  const counts = ["added", "changed", "removed"].map((change) =>
    ({ title: sentence(change).replace(".", ""), kind: "number", cell: (kind) => number(sum[kind][change]) }));
  const name = (it) => [it.what === "row" ? "row of " : `${it.what} `, literal(it.name), it.key && aside(literal(it.key))];
  const columns = [
    { title: "What", kind: "main", cell: name },
    { title: "Change", cell: (it) => it.change },
    { title: "Values", cell: details },
  ];
  return [
    actions(action(paths.snapshot(sum.before), "The earlier snapshot"), action(paths.snapshot(sum.after), "The later snapshot")),
    table([{ title: "Kind", kind: "main", cell: (kind) => KINDS[kind] }, ...counts], Object.keys(KINDS)),
    section("Differences", sum.changes.length ? table(columns, sum.changes) : empty("Nothing differs."), cursorPager("from", sum.next)),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  return [heading("What changed in the site", { kind: "Snapshots" }), region(() => differences(query))];
}
