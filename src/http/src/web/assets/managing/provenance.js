// Where a capture came from, and who has committed it.

import { ask } from "../api.js";
import { h, literal } from "../dom.js";
import { member, moment, number, shortIdentifier } from "../format.js";
import { paths } from "../paths.js";
import { facts, link, table } from "../widgets.js";

/** @param {any} place */
function placeInWords({ name, member: inner, offset, arrived, crawl }) {
  return h("p", {},
    link(paths.collection(crawl), literal(name)),
    inner && [", in ", literal(inner)],
    offset != null && `, at byte ${number(offset)} once uncompressed`,
    arrived && `. It arrived on ${moment(arrived)}.`);
}

/** @param {string} cid */
export async function provenance(cid) {
  const info = await ask(["info", cid]);
  /** @type {(name: string, index: number) => import("../dom.js").Content} */
  const collection = (name, index) => [index > 0 && ", ", link(paths.collection(/\((\w+)\)$/.exec(name)?.[1] ?? name), literal(name.split(" ")[0]))];
  /** @type {import("../widgets.js").Column<any>[]} */
  const columns = [
    { title: "Committed", kind: "main", cell: (it) => moment(it.committed_at) },
    { title: "By", cell: (it) => member({ key: it.crawler, name: it.crawler_name }) },
    { title: "Chain", cell: (it) => [shortIdentifier(it.chain), !it.trusted && ", another archive's"] },
    { title: "Block", kind: "number", cell: (it) => number(it.height) },
  ];
  return [
    facts({
      "File": info.files.length > 0 && info.files.map(placeInWords),
      "Server's address": info.ip_address && literal(info.ip_address),
      "Collections": info.collections.length > 0 ? info.collections.map(collection) : "None",
    }),
    info.commits.length > 0 && table(columns, info.commits),
  ];
}
