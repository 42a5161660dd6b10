// Where the copies of each collection are, how their audits went, and what was repaired here.

import { ask } from "../api.js";
import { h, literal } from "../dom.js";
import { report, reportList } from "../fixity.js";
import { counted, member, moment, number, shortIdentifier, size } from "../format.js";
import { paged } from "../paging.js";
import { stateBadge } from "../states.js";
import { aside, empty, facts, figures, heading, link, notice, region, section, table } from "../widgets.js";

const STATES = {
  proven: ["good", "Proven"],
  unproven: ["caution", "Not yet audited"],
  fetching: ["plain", "Being copied"],
  failed: ["bad", "Failed its audit"],
  away: ["caution", "Not answering"],
  lost: ["bad", "Lost"],
  leaving: ["caution", "Out of room"],
};

/** @param {any} copies */
function collection({ name, root, sponsor, bytes, target, proven, keepers, height }) {
  const state = (keeper) => stateBadge(...(STATES[keeper.state] ?? ["plain", keeper.state]));
  const role = ({ key, own }) =>
    [key === sponsor ? "Owner" : "Replica holder", own && "this node"].filter(Boolean).join(", ");
  const columns = [
    { title: "Institution", kind: "main", cell: member },
    { title: "Copy", cell: state },
    { title: "Role", cell: role },
    { title: "Last audit", cell: ({ audited }) => (audited ? moment(audited) : "None lately") },
  ];
  const tally = `${number(proven)} of ${counted(target, "copy", "copies")} proven`;
  return h("section", { "aria-label": name },
    h("h3", {}, literal(name, 80)),
    notice(proven >= target ? "good" : proven > 1 ? "caution" : "bad", tally),
    table(columns, keepers),
    facts({
      "Version": shortIdentifier(root),
      "Size": size(bytes),
      "Audit on the ledger": height ? `In block ${number(height)}` : "Not yet",
    }));
}

async function copies() {
  const { collections, polled, problems, quota, used } = await ask("copies");
  const alarm = problems.length > 0 && notice("bad", "Copies are at risk", ...problems);
  if (!collections.length) return alarm || empty("No copies of an open collection are asked for here.");
  return [
    alarm,
    figures({
      "Collections": number(collections.length),
      "Below their target": number(collections.filter((it) => it.proven < it.target).length),
      "Kept for partners": quota ? `${size(used)} of ${size(quota)}` : "Nothing",
    }),
    aside("A copy counts once its holder has hashed a fresh sample of it from its own disk. ",
      polled && `The partners were last asked on ${moment(polled)}.`),
    paged("collections", collections, (page) => page.map(collection)),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const id = query.get("report");
  if (id) {
    const lead = link("/copies", "Back to the overview");
    return [heading("Fixity report", { kind: "Copies", lead }), region(() => report(id, query.get("from")))];
  }
  const lead = "Partner institutions keep copies for each other, audit them, and repair what is damaged.";
  return [
    heading("Copies", { lead }),
    section("Copies and audits", region(copies)),
    section("Scrubs and repairs", region(reportList)),
  ];
}
