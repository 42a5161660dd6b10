// The reports of this node's scrubs and repairs: their list, and what one of them names.

import { ask } from "./api.js";
import { h, literal } from "./dom.js";
import { counted, identifier, moment, number, shortIdentifier, size } from "./format.js";
import { urlLink } from "./listing.js";
import { cursorPager, paged } from "./paging.js";
import { paths } from "./paths.js";
import { stateBadge } from "./states.js";
import { aside, empty, facts, link, notice, section, table } from "./widgets.js";

/**
 * @typedef {object} Summary
 * @property {string} id
 * @property {string} occasion
 * @property {string} started
 * @property {string?} finished
 * @property {number} packs
 * @property {number} bytes
 * @property {number} damaged_packs
 * @property {number} repaired_blocks
 * @property {number} repaired_captures
 * @property {number} lost_captures
 * @property {number} open_problems
 */
/** @typedef {{cid: string, url: string?, time: string?, crawl: string}} Capture */

/** The most that the node lists. */
const MAX_REPORTS = 1000;

/** @type {Record<string, string>} */
const OCCASIONS = { scrub: "Scheduled", command: "By hand", suspicion: "Damage was met" };

/**
 * Empty if nothing is lost.
 * @param {Summary} report
 */
function lossesInWords({ lost_captures: captures, open_problems: others }) {
  const items = counted(others, captures ? "other item" : "item");
  return [captures > 0 && counted(captures, "capture"), others > 0 && items].filter(Boolean).join(" and ");
}

/**
 * @param {Summary} report
 * @returns {["good" | "plain" | "bad", string]}
 */
function outcome(report) {
  if (lossesInWords(report)) return ["bad", `Lost: ${lossesInWords(report)}`];
  if (!report.finished) return ["plain", "Under way"];
  return ["good", report.damaged_packs + report.repaired_blocks > 0 ? "All repaired" : "No damage"];
}

/** @param {Summary?} current */
function presentState(current) {
  if (!current || !lossesInWords(current)) return notice("good", "Nothing is known to be lost here");
  return notice("bad", "Something is lost, and no good copy has been found",
    `The latest report names ${lossesInWords(current)}. The node keeps asking its peers.`,
    link(paths.fixity(current.id), "See what is lost"));
}

export async function reportList() {
  /** @type {{current: Summary?, reports: Summary[]}} */
  const { current, reports } = await ask("fixity", { limit: MAX_REPORTS });
  if (!reports.length) return empty("This node has not scrubbed or repaired anything yet.");
  /** @type {import("./widgets.js").Column<Summary>[]} */
  const columns = [
    { title: "Report", kind: "main", cell: (it) => link(paths.fixity(it.id), moment(it.started)) },
    { title: "Outcome", cell: (it) => stateBadge(...outcome(it)) },
    { title: "Occasion", cell: (it) => OCCASIONS[it.occasion] ?? it.occasion },
    { title: "Read", kind: "number", cell: (it) => size(it.bytes) },
    { title: "Packs damaged", kind: "number", cell: (it) => number(it.damaged_packs) },
    { title: "Captures repaired", kind: "number", cell: (it) => number(it.repaired_captures) },
  ];
  return [
    presentState(current),
    paged("reports", reports, (rows) => table(columns, rows)),
    reports.length === MAX_REPORTS && aside(`Only the latest ${number(MAX_REPORTS)} reports are listed.`),
  ];
}

/**
 * @param {string} title
 * @param {Capture[]} captures
 */
function captureSection(title, captures) {
  /** @type {(capture: Capture) => import("./dom.js").Content} */
  const name = ({ url, cid }) =>
    url ? urlLink(url) : [identifier(cid), aside("The record of its address cannot be read.")];
  /** @type {import("./widgets.js").Column<Capture>[]} */
  const columns = [
    { title: "Address", kind: "main", cell: name },
    { title: "Captured", cell: (it) => (it.time ? moment(it.time) : "Not known") },
    { title: "Crawl", cell: (it) => link(paths.collection(it.crawl), shortIdentifier(it.crawl)) },
  ];
  return captures.length > 0 && section(title, table(columns, captures));
}

/**
 * @param {string} title
 * @param {string[]} lines
 */
function lineSection(title, lines) {
  const item = (/** @type {string} */ line) => h("li", {}, literal(line));
  return lines.length > 0 && section(title, h("ul", { class: "findings" }, lines.map(item)));
}

/**
 * @param {string} id
 * @param {string?} from
 */
export async function report(id, from) {
  const { summary, lost, problems, damaged, repaired, unnamed, next } = await ask(["fixity-findings", id], { from });
  const [tone, words] = outcome(summary);
  return [
    notice(tone, words, tone === "bad" && "No good copy had been found when this report was written."),
    unnamed > 0 && notice("plain", `Only the archive's owner can read ${counted(unnamed, "finding")} of this report`,
      link("/sign-in", "Sign in with the owner's token")),
    facts({
      "Occasion": OCCASIONS[summary.occasion] ?? summary.occasion,
      "Begun": moment(summary.started),
      "Finished": summary.finished ? moment(summary.finished) : "Not yet",
      "Read": `${size(summary.bytes)} in ${counted(summary.packs, "pack")}`,
    }),
    captureSection("Lost captures", lost),
    lineSection("Lost files, lists and ledger blocks", problems),
    lineSection("Damaged packs", damaged),
    captureSection("Repaired captures", repaired),
    cursorPager("from", next),
    aside("The owner gets this report as a signed file with ",
      h("code", {}, `warchain fixity ${summary.id} -o report.html`), "."),
  ];
}
