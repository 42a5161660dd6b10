// The collections that a curator may change, and those that can be brought back.

import { literal, prose } from "../dom.js";
import { day, moment, number, size } from "../format.js";
import { rows } from "./calls.js";
import { changeCollection } from "./changing.js";
import { button, staffPage } from "./forms.js";
import { paged } from "../paging.js";
import { paths } from "../paths.js";
import { hasRole } from "../session.js";
import { empty, link, section, table } from "../widgets.js";

/** @typedef {import("../widgets.js").Column<any>[]} Columns */

/** @param {import("./forms.js").Act} act */
async function collections(act) {
  const [all, deleted] = await Promise.all([rows(["collections"]), rows(["collections"], { deleted: true })]);
  const own = all.filter((it) => it.may_change);
  /** @type {Columns} */
  const columns = [
    { title: "Collection", kind: "main", cell: (it) => link(paths.curate(it.name), literal(it.name)) },
    { title: "Title", cell: (it) => it.title && prose(it.title) },
    { title: "Captures", kind: "number", cell: (it) => number(it.captures) },
    { title: "Size", kind: "number", cell: (it) => size(it.bytes) },
    { title: "Changed", cell: (it) => day(it.changed) },
  ];
  /** @param {string} name */
  const restore = (name) => act(async () => (await changeCollection("POST", [name, "undo"])).said);
  /** @type {Columns} */
  const deletedColumns = [
    { title: "Collection", kind: "main", cell: (it) => literal(it.name) },
    { title: "Deleted", cell: (it) => moment(it.changed) },
    { title: "Kept until", cell: (it) => moment(it.undo_until) },
    { title: "Change", cell: (it) => button("Bring back", () => restore(it.name), it.name) },
  ];
  return [
    section("Your collections", own.length
      ? paged("collections", own, (some) => table(columns, some))
      : empty("You have none yet. ", link("/upload", "Upload a crawl"), " to start one.")),
    deleted.length > 0 && section("Deleted collections", paged("deleted", deleted, (some) => table(deletedColumns, some))),
  ];
}

export function render() {
  return staffPage({ title: "Manage the archive", role: "reader" }, async (act, signedIn) => (hasRole(signedIn, "curator")
    ? collections(act)
    : empty("As a reader, you can ", link("/privileged", "read withheld content"), " if you give a reason.")));
}
