// One collection for its curator: its description, its files, its history, and its name.

import { literal } from "../dom.js";
import { moment, shortIdentifier } from "../format.js";
import { call, rows } from "./calls.js";
import { CHANGES, changeCollection, effects } from "./changing.js";
import { button, confirmed, form, items, staffPage, textField } from "./forms.js";
import { fileList } from "./presenting.js";
import { paged } from "../paging.js";
import { paths } from "../paths.js";
import { action, actions, aside, notice, section, table } from "../widgets.js";

/** @typedef {(...request: Parameters<typeof changeCollection>) => Promise<boolean>} Change */

/**
 * Only the parts that were edited are sent, so that what a WACZ gave stays its own.
 * @param {any} about
 * @param {Change} change
 */
function descriptionForm(about, change) {
  const pages = about.pages.map((/** @type {any} */ it) => it.url);
  /** @type {Record<string, string>} */
  const before = { ...about, subjects: about.subjects.join("\n"), pages: pages.join("\n") };
  /** @param {Record<string, string>} values */
  const save = (values) => {
    const edited = Object.entries(values).filter(([name, value]) => value.replaceAll("\r", "") !== (before[name] ?? ""));
    const parts = edited.map(([name, value]) => [name, ["subjects", "pages"].includes(name) ? items(value, /\n/) : value]);
    change("PATCH", [about.name], {}, Object.fromEntries(parts));
  };
  return form("Save the description", save,
    textField("Title", { name: "title", value: before.title }),
    textField("Description", { name: "description", value: before.description, rows: 4 }),
    textField("Creator", { name: "creator", value: before.creator }),
    textField("Rights", { name: "rights", value: before.rights, rows: 2 }),
    textField("Subjects", { name: "subjects", value: before.subjects, rows: 2 }, "One on each line."),
    textField("Starting pages", { name: "pages", value: before.pages, rows: 3 }, "One address on each line."));
}

/**
 * @param {string} name
 * @param {Change} change
 */
function contents(name, change) {
  /** @param {import("./presenting.js").InputFile} file */
  const control = ({ cid, name: fileName }) => actions(
    button("Take out", async () => {
      if (await confirmed("Take this file out?", "Take it out", [literal(fileName), aside("You can undo this for a time.")])) {
        change("POST", [name, "rm"], { cid });
      }
    }, fileName),
    button("Add to another", async () => {
      const target = textField("Collection", { name: "target" }, "A new or an existing name. The file stays here too.");
      if (await confirmed("Add this file to another collection?", "Add it", [literal(fileName), target])) {
        change("POST", [target.querySelector("input")?.value.trim() || name, "add"], { cid });
      }
    }, fileName));
  return [
    fileList(name, control),
    form("Add", ({ cid }) => change("POST", [name, "add"], { cid }),
      textField("Add a stored crawl or file", { name: "cid", required: true }, "Its CID, or the name of another collection.")),
  ];
}

/**
 * @param {string} name
 * @param {any[]} versions
 * @param {boolean} isWatched An undo then passes over the puts.
 * @param {Change} change
 */
function history(name, versions, isWatched, change) {
  /** @type {import("../widgets.js").Column<any>[]} */
  const columns = [
    { title: "Change", kind: "main", cell: (it) => [CHANGES[it.change], it.change === "rename" && [" to ", literal(it.collection)]] },
    { title: "When", cell: (it) => moment(it.time) },
    { title: "Version", cell: (it) => shortIdentifier(it.cid) },
  ];
  const byCid = new Map(versions.map((it) => [it.cid, it]));
  let last = versions[0];
  while (last.restores || (isWatched && last.change === "put" && last.parent)) last = byCid.get(last.restores ?? last.parent);
  const undo = async () => {
    const what = [`${CHANGES[last.change]} on ${moment(last.time)}.`, !last.parent && " Undoing that deletes the collection."];
    if (await confirmed("Undo this change?", "Undo it", aside(what))) change("POST", [name, "undo"]);
  };
  return [actions(button("Undo the last change", undo)), paged("history", versions, (some) => table(columns, some))];
}

/**
 * @param {URLSearchParams} _query
 * @param {string} first The collection's name when the page was opened.
 */
export function render(_query, first) {
  /** @type {string?} */
  let name = first;
  const title = literal(first);
  return staffPage({ title, kind: "Manage a collection", role: "curator" }, async (act) => {
    if (name === null) return actions(action("/manage", "Back to your collections", { primary: true }));
    const own = name;
    /** @type {Change} */
    const change = (...request) => act(async () => {
      const { change: made, said } = await changeCollection(...request);
      if (request[1][0] === own) name = made.change === "delete" ? null : made.name;
      if (name && name !== own) {
        title.textContent = name;
        window.history.replaceState(null, "", paths.curate(name));
      }
      return said;
    });
    const remove = async () => {
      /** @type {any} */
      let plan;
      const isPlanned = await act(async () => void (plan = await call("DELETE", ["collections", own], { dry_run: true })));
      if (isPlanned && await confirmed("Delete this collection?", "Delete it", effects(plan))) change("DELETE", [own]);
    };
    const [about, versions] = await Promise.all([call("GET", ["collections", own]), rows(["log", own])]);
    if (!about.may_change) return notice("plain", "This collection is not yours to change", "Ask an admin for a token that names it.");
    return [
      actions(action(paths.collection(own), "See it as a reader does")),
      section("Description", descriptionForm(about, change)),
      section("Files", contents(own, change)),
      section("History", history(own, versions, (await rows(["watches"])).some((it) => it.collection === own), change)),
      section("Name", form("Rename", ({ to }) => change("POST", [own, "rename"], { to }),
        textField("New name", { name: "to", value: own, required: true }, "Its copies, rules, readers and IPNS name go with it."))),
      section("Delete", aside("You first see what that frees, and what stays."), actions(button("Delete the collection…", remove))),
    ];
  });
}
