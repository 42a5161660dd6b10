// A collection as its curator presents it, and the files that it was made of.

import { address, rowsOf } from "../api.js";
import { h, literal, prose } from "../dom.js";
import { member, moment, number, shortIdentifier, size } from "../format.js";
import { paged } from "../paging.js";
import { paths } from "../paths.js";
import { aside, empty, facts, link, region, section, table } from "../widgets.js";

/** @typedef {import("../dom.js").Content} Content */
/** @typedef {{name: string, cid: string, bytes: number, sha256: string, arrived: string?, crawl: string}} InputFile */

const MAX_FILES = 5000;

/** @param {any} about What the API says of a collection. */
export function presentation(about) {
  const { description, creator, rights, subjects, pages, owner } = about;
  const known = {
    "Kept for": owner && member({ key: owner, name: about.owner_name }),
    "Creator": creator && prose(creator),
    "Subjects": subjects.length > 0 && subjects.map((/** @type {string} */ it, /** @type {number} */ index) => [index > 0 && ", ", prose(it)]),
    "Rights": rights && h("span", { class: "about" }, prose(rights)),
  };
  /** @param {{url: string, title: string?}} page */
  const item = ({ url, title }) => h("li", {}, link(paths.timeline(url), title ? prose(title) : literal(url, 300)));
  return [
    description && h("p", { class: "about" }, prose(description)),
    Object.values(known).some(Boolean) && facts(known),
    pages.length > 0 && section("Start here", paged("start", pages, (some) => h("ul", { class: "findings" }, some.map(item)))),
  ];
}

/**
 * @param {string} name A collection or a crawl.
 * @param {(file: InputFile) => Content} [control] What a curator can do with each.
 */
export function fileList(name, control) {
  return region(async () => {
    /** @type {InputFile[]} */
    const files = [];
    for await (const file of rowsOf(["ls", name], { files: true })) {
      if (files.push(file) === MAX_FILES) break;
    }
    if (!files.length) return empty("It has no file that can be shown.");
    /** @type {(import("../widgets.js").Column<InputFile> | false)[]} */
    const columns = [
      { title: "File", kind: "main", cell: (it) => link(address(["get", it.cid], { save_as: it.name.replace(/\.(gz|zst|wacz)$/i, "") }), literal(it.name)) },
      { title: "Size", kind: "number", cell: (it) => size(it.bytes) },
      { title: "Arrived", cell: (it) => (it.arrived ? moment(it.arrived) : "Not committed yet") },
      { title: "SHA-256", cell: (it) => shortIdentifier(it.sha256) },
      { title: "Crawl", cell: (it) => link(paths.collection(it.crawl), shortIdentifier(it.crawl)) },
      control !== undefined && { title: "Change", cell: control },
    ];
    return [
      paged("files", files, (some) => table(columns, some)),
      aside("The checksum is of the file as it was given. The size and the download are of its records, uncompressed."),
      files.length === MAX_FILES && aside(`Only the first ${number(MAX_FILES)} files are listed here.`),
    ];
  });
}
