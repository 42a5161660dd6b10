// One snapshot of a site: its source, its files, and the rows of its tables.

import { address, ask } from "../api.js";
import { cellValue, isClipped } from "../cells.js";
import { fill, h, literal } from "../dom.js";
import { counted, identifier, moment, number, size } from "../format.js";
import { cursorPager, paged } from "../paging.js";
import { paths } from "../paths.js";
import { wholeValue } from "../values.js";
import { aside, empty, facts, field, figures, heading, link, region, section, table } from "../widgets.js";

/**
 * @param {string} root
 * @param {URLSearchParams} query
 */
async function fileList(root, query) {
  const { files, next } = await ask(["snapshot-files", root], { find: query.get("find"), from: query.get("from") });
  if (!files.length) return empty("No path has that in it.");
  const name = ({ path, type, cid, target }) => {
    if (cid) return link(address(["get", cid], { save_as: path.split("/").pop() }), literal(path));
    return type === "directory" ? literal(`${path}/`) : [literal(path), " leads to ", literal(target ?? "")];
  };
  const columns = [
    { title: "Path", kind: "main", cell: name },
    { title: "Size", kind: "number", cell: (it) => it.cid && size(it.size) },
    { title: "Mode", cell: (it) => it.mode },
    { title: "Modified", cell: (it) => moment(it.modified) },
  ];
  return [table(columns, files), cursorPager("from", next)];
}

/**
 * @param {string} root
 * @param {{name: string, columns: {name: string}[]}} definition
 * @param {string?} from
 */
async function rowList(root, definition, from) {
  const { rows, next } = await ask(["snapshot-rows", root], { table: definition.name, from });
  if (!rows.length) return empty("It has no rows.");
  const cell = ({ place }, value) => [
    cellValue(value),
    isClipped(value) && h("p", { class: "links" }, link(paths.snapshot(root, definition.name, place), "Read in full")),
  ];
  const columns = definition.columns.map(({ name }, at) => ({ title: name, cell: (row) => cell(row, row.values[at]) }));
  const wide = h("div", { class: "wide", tabindex: 0, role: "group", "aria-label": "Rows" }, table(columns, rows));
  return [wide, cursorPager("from", next)];
}

/**
 * @param {string} root
 * @param {{name: string, columns: {name: string}[]}} definition
 * @param {string} place
 */
async function wholeRow(root, { name: table, columns }, place) {
  const [row] = (await ask(["snapshot-rows", root], { table, from: place, whole: true })).rows;
  if (String(row?.place) !== place) return empty("The table has no such row.");
  return [
    h("p", {}, "The row of ", link(paths.snapshot(root, table), literal(table)), " with ", literal(row.key), "."),
    columns.map(({ name }, at) => section(name, wholeValue(row.values[at], name))),
  ];
}

/**
 * @param {any} snapshot
 * @param {URLSearchParams} query
 */
function tablePage({ root, schema }, query) {
  const definition = schema.find((it) => it.name === query.get("table"));
  if (!definition) return empty("The snapshot has no such table.");
  if (query.has("row")) return region(() => wholeRow(root, definition, query.get("row")));
  const columns = [
    { title: "Column", kind: "main", cell: (it) => [literal(it.name), definition.primary_key.includes(it.name) && " (key)"] },
    { title: "Standard type", cell: (it) => it.sql_type },
    { title: "In the source", cell: (it) => literal(it.source_type, 80) },
  ];
  return [
    section(`${counted(definition.rows, "row")} of ${definition.name}`, region(() => rowList(root, definition, query.get("from")))),
    section("Columns", table(columns, definition.columns)),
  ];
}

/**
 * @param {any} snapshot
 * @param {URLSearchParams} query
 */
function overview(snapshot, query) {
  const { root, database, folder, schema, programs } = snapshot;
  const tables = [
    { title: "Table", kind: "main", cell: (it) => link(paths.snapshot(root, it.name), literal(it.name)) },
    { title: "Columns", kind: "number", cell: (it) => number(it.columns.length) },
    { title: "Rows", kind: "number", cell: (it) => number(it.rows) },
  ];
  const find = h("form", { class: "inline", role: "search" },
    field("Part of a path", h("input", { type: "search", name: "find", value: query.get("find") })),
    h("button", {}, "Find"));
  const files = folder != null && section("Files", find, region(() => fileList(root, query)));
  if (query.has("from") || query.has("find")) return files;
  return [
    figures({
      "Files": number(snapshot.files),
      "Their size": size(snapshot.file_bytes),
      "Tables": number(snapshot.tables),
      "Rows": number(snapshot.rows),
    }),
    section("Source", facts({
      "Snapshot": identifier(root),
      "Machine": literal(snapshot.system),
      "Folder": folder && literal(folder),
      "Database": database && literal(`${database.name} (${database.vendor} ${database.version})`),
    })),
    schema.length > 0 && section("Tables", paged("tables", schema, (rows) => table(tables, rows)),
      programs.length > 0 && aside("Kept as source text: ", literal(programs.join(", "), 2000))),
    files,
  ];
}

/**
 * @param {URLSearchParams} query
 * @param {string} name
 */
export function render(query, name) {
  const title = h("div", {}, heading("Snapshot of a site"));
  const content = async () => {
    const snapshot = await ask(["snapshot", name]);
    const site = snapshot.database?.name ?? snapshot.folder ?? "";
    fill(title, heading(literal(site), { kind: "Snapshot", lead: `As it was on ${moment(snapshot.taken)}` }));
    return [
      ["table", "from", "find"].some((it) => query.has(it))
        && h("p", { class: "links" }, link(paths.snapshot(snapshot.root), "Back to the overview")),
      query.has("table") ? tablePage(snapshot, query) : overview(snapshot, query),
    ];
  };
  return [title, region(content)];
}
