// Where the copies of each collection are, how their audits went, and what was repaired here.

import { ask } from "../api.js";
import { h, literal } from "../dom.js";
import { counted, member, moment, number, shortIdentifier, size } from "../format.js";
import { aside, empty, facts, figures, heading, notice, paged, region, section, sign, table }
  from "../widgets.js";

const REPORTS = 100;

const STATES = {
  proven: ["good", "Proven"],
  unproven: ["caution", "Not yet audited"],
  fetching: ["plain", "Being copied"],
  failed: ["bad", "Failed its audit"],
  away: ["caution", "Not answering"],
  lost: ["bad", "Lost"],
  leaving: ["caution", "Out of room"],
};

const OCCASIONS = { scrub: "Scheduled", command: "By hand", suspicion: "Damage was met" };

/** @param {any} copies */
function collection({ name, root, sponsor, bytes, target, proven, keepers, height }) {
  const state = (keeper) => {
    const [tone, words] = STATES[keeper.state] ?? ["plain", keeper.state];
    return h("span", { class: "badge" }, sign(tone), words);
  };
  const role = ({ key, own }) =>
    [key === sponsor ? "Sponsor" : "Keeper", own && "this node"].filter(Boolean).join(", ");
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
    aside("A copy counts once its keeper has hashed a fresh sample of it from its own disk. ",
      polled && `The partners were last asked on ${moment(polled)}.`),
    paged(collections, (page) => page.map(collection)),
  ];
}

async function repairs() {
  const { clean, reports } = await ask("fixity", { limit: REPORTS });
  if (!reports.length) return empty("This node has not scrubbed or repaired anything yet.");
  const count = (title, name) => ({ title, kind: "number", cell: (report) => number(report[name]) });
  const columns = [
    { title: "Begun", kind: "main", cell: (it) => [moment(it.started), !it.finished && " (under way)"] },
    { title: "Occasion", cell: ({ occasion }) => OCCASIONS[occasion] ?? occasion },
    { title: "Read", kind: "number", cell: (report) => size(report.bytes) },
    count("Packs damaged", "damaged_packs"),
    count("Captures repaired", "repaired_captures"),
    count("Captures lost", "lost_captures"),
  ];
  return [
    clean
      ? notice("good", "Nothing is known to be lost here")
      : notice("bad", "Something is lost, and no good copy has been found",
        "The node keeps asking its peers. Its keeper has a signed report that lists each capture."),
    paged(reports, (rows) => table(columns, rows)),
  ];
}

export function render() {
  const lead = "Partner institutions keep copies for each other, audit them, and mend what is damaged.";
  return [
    heading("Copies", { lead }),
    section("Copies and audits", region(copies)),
    section("Scrubs and repairs", region(repairs)),
  ];
}
