// The files, tables and rows that differ between two snapshots of a site.

import { address, ask } from "../api.js";
import { cellValue, changedValue, isClipped } from "../cells.js";
import { h, literal } from "../dom.js";
import { number, sentence } from "../format.js";
import { cursorPager } from "../paging.js";
import { paths, withQuery } from "../paths.js";
import { editedPassages, wholeValue } from "../values.js";
import { action, actions, aside, empty, heading, link, region, section, table } from "../widgets.js";

const KINDS = { files: "Files", directories: "Directories", definitions: "Tables and views", rows: "Rows" };
const PAGE_CHANGES = 50;

/**
 * @typedef {{name: string, before: any, after: any, edits?: import("../values.js").Edits}} Field
 * @typedef {{change: string, what: string, name: string, key: string?, fields: Field[]}} Difference
 */

/** @param {Difference} difference */
function subject({ what, name }) {
  return [what === "row" ? "row of " : `${what} `, literal(name)];
}

/**
 * The field with the CIDs of a file's content, if that changed.
 * @param {Difference} difference
 */
function contentOf({ what, fields }) {
  return what === "row" ? undefined : fields.find((it) => it.name === "content");
}

/** @param {Difference} difference */
function versions(difference) {
  const content = contentOf(difference);
  const version = (cid, label) =>
    cid && link(address(["get", cid], { save_as: difference.name.split("/").pop() }), label);
  return content && h("p", { class: "links" },
    version(content.before, "Earlier version"), version(content.after, "Later version"));
}

/**
 * @param {Difference} difference
 * @param {string} inFull The address of the page that shows it in full.
 */
function details(difference, inFull) {
  const { change } = difference;
  const fields = difference.fields.filter((it) => it !== contentOf(difference));
  const line = (field) => h("div", { class: "change" }, h("span", { class: "aside" }, literal(field.name)),
    change === "changed"
      ? changedValue(field)
      : h("p", { class: "value" }, cellValue(change === "added" ? field.after : field.before)));
  const hasMore = fields.some((it) => it.edits || isClipped(it.before) || isClipped(it.after));
  return [
    versions(difference),
    change === "changed" ? fields.map(line) : h("details", {}, h("summary", {}, "Show"), fields.map(line)),
    hasMore && h("p", { class: "links" }, link(inFull, "Read in full")),
  ];
}

/**
 * @param {{before: string?, after: string?}} sides
 * @param {string?} from
 */
async function differences(sides, from) {
  const sum = await ask("snapshot-diff", { ...sides, from, limit: PAGE_CHANGES });
  const counts = ["added", "changed", "removed"].map((change) =>
    ({ title: sentence(change).replace(".", ""), kind: "number", cell: (kind) => number(sum[kind][change]) }));
  const inFull = (it) => paths.snapshotDiff(sum.before, sum.after, Number(from) + sum.changes.indexOf(it));
  const columns = [
    { title: "What", kind: "main", cell: (it) => [subject(it), it.key && aside(literal(it.key))] },
    { title: "Change", cell: (it) => it.change },
    { title: "Values", kind: "text", cell: (it) => details(it, inFull(it)) },
  ];
  const none = from ? "No difference follows." : "Nothing differs.";
  return [
    actions(action(paths.snapshot(sum.before), "The earlier snapshot"), action(paths.snapshot(sum.after), "The later snapshot")),
    table([{ title: "Kind", kind: "main", cell: (kind) => KINDS[kind] }, ...counts], Object.keys(KINDS)),
    section("Differences", sum.changes.length ? table(columns, sum.changes) : empty(none), cursorPager("from", sum.next)),
  ];
}

/**
 * @param {{before: string?, after: string?}} sides
 * @param {string} from The difference's number.
 */
async function oneDifference(sides, from) {
  const [difference] = (await ask("snapshot-diff", { ...sides, from, whole: true })).changes;
  if (!difference) return empty("These snapshots have no such difference.");
  const { change, key, fields } = difference;
  const side = (title, value, name) =>
    h("div", { role: "group", "aria-label": title }, h("h3", {}, title), wholeValue(value, `${name}-${title.toLowerCase()}`));
  const field = ({ name, before, after, edits }) => section(name,
    edits && editedPassages(edits),
    h("div", { class: "pair sides" },
      change !== "added" && side("Earlier", before, name),
      change !== "removed" && side("Later", after, name)));
  const list = withQuery("/snapshot-diff", { ...sides, from: from - (from % PAGE_CHANGES) || null });
  return [
    h("p", { class: "lead" }, "The ", subject(difference), key && [" with ", literal(key)], ` was ${change}.`),
    h("p", { class: "links" }, link(list, "Back to all differences")),
    versions(difference),
    fields.map(field),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const sides = { before: query.get("before"), after: query.get("after") };
  const title = heading("What changed in the site", { kind: "Snapshots" });
  if (!sides.before || !sides.after) {
    return [title, empty("Choose two snapshots in one of the ", link("/", "collections"), ".")];
  }
  const change = query.get("change");
  return [title, region(() => (change ? oneDifference(sides, change) : differences(sides, query.get("from"))))];
}
