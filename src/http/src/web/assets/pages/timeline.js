// Every capture of one URL, and the other archives that may hold it.

import { ask, askIfHere } from "../api.js";
import { timeAxis } from "../axis.js";
import { fill, h, literal } from "../dom.js";
import { counted, member, moment, number, period, sentence, statusInWords } from "../format.js";
import { searchForm } from "../listing.js";
import { paths } from "../paths.js";
import { badge, legend } from "../verdicts.js";
import { aside, empty, heading, link, notice, paged, region, section, table } from "../widgets.js";

const MAX_DISAGREEMENTS = 10;
const MAX_HEADING_LENGTH = 500;

const READERS = { "anyone": "Anyone", "registered": "Account holders", "on-site": "Visitors on site" };

/**
 * People leave the scheme out. A colon before digits starts a port.
 * @param {string} typed
 */
function wholeUrl(typed) {
  const text = typed.trim();
  return !text || /^[a-z][a-z0-9+.-]*:(?!\d+(\/|$))/i.test(text) ? text : `https://${text}`;
}

/**
 * @param {any} capture
 * @param {Set<string>} held
 */
function change({ verdict: name, reason, previous, cid }, held) {
  const hasDiff = held.has(previous) && held.has(cid) && name !== "identical";
  return [
    h("span", { class: "links" }, badge(name), hasDiff && link(paths.diff(previous, cid), "What changed")),
    reason && aside(sentence(reason)),
  ];
}

/** @param {any} capture */
function crawler({ crawler: key, crawler_name: name, trusted }) {
  if (!key) return "Not committed";
  return [member({ key, name }), !trusted && aside("On a chain that is not trusted here")];
}

/**
 * The list, in which any two captures can be chosen. The choice outlives a turn of the page.
 * @param {any[]} captures
 * @param {Set<string>} held
 */
function captureList(captures, held) {
  const [before, after] = [...held].slice(-2).map((cid) => captures.find((it) => it.cid === cid));
  const chosen = { before, after };
  const summary = h("span", { class: "aside", role: "status" });
  const submit = h("button", { class: "primary" }, "Show the differences");
  const describe = () => {
    const { before, after } = chosen;
    submit.disabled = before.cid === after.cid;
    const span = `From ${moment(before.time)} to ${moment(after.time)}`;
    fill(summary, submit.disabled ? "Choose two different captures." : span);
  };
  const choice = (side) => (capture) => capture.held && h("input", {
    type: "radio",
    name: side,
    checked: chosen[side] === capture,
    "aria-label": `Compare ${side === "before" ? "from" : "to"} ${moment(capture.time)}`,
    onchange: () => {
      chosen[side] = capture;
      describe();
    },
  });
  const time = ({ cid, time }) =>
    [link(paths.read(cid), moment(time)), !held.has(cid) && aside("Known from the ledger, not held here")];
  const canCompare = held.size > 1;
  const columns = [
    { title: "Captured", kind: "main", cell: time },
    { title: "Change", cell: (capture) => change(capture, held) },
    { title: "Answer", cell: (capture) => statusInWords(capture.status) },
    { title: "Crawler", cell: crawler },
    { title: "Proof", cell: (capture) => link(paths.capture(capture.cid), "Details") },
    canCompare && { title: "From", cell: choice("before") },
    canCompare && { title: "To", cell: choice("after") },
  ];
  const list = paged(captures.toReversed(), (rows) => table(columns, rows));
  if (!canCompare) return list;
  describe();
  const onsubmit = (event) => {
    event.preventDefault();
    location.assign(paths.diff(chosen.before.cid, chosen.after.cid));
  };
  const controls = h("div", { class: "actions held-in-view" }, submit, summary);
  // A browser that restored the radio buttons would put them out of step with `chosen`.
  return h("form", { onsubmit, autocomplete: "off" }, list, controls);
}

/**
 * @param {{captures: any[], disagreements: any[]}} history
 * @param {Set<string>} held
 */
function disagreementNotice({ captures, disagreements }, held) {
  const pair = ({ captures: cids }) => {
    const times = cids.map((cid) => moment(captures.find((capture) => capture.cid === cid)?.time));
    const words = times.join(" and ");
    return cids.every((cid) => held.has(cid)) ? link(paths.diff(...cids), words) : words;
  };
  const more = disagreements.length - MAX_DISAGREEMENTS;
  return notice("caution", "Crawlers got different pages at about the same time",
    "Either the page changed just then, the site tells crawlers apart, or one is not telling the truth.",
    ...disagreements.slice(0, MAX_DISAGREEMENTS).map(pair),
    more > 0 && `And ${number(more)} more.`);
}

/** @param {string} url */
async function history(url) {
  const known = await askIfHere("history", { url });
  const similar = link(paths.search(url), "Look for similar addresses");
  if (!known) return empty("This archive knows of no capture of that address. ", similar, ".");
  const { captures, versions, disagreements } = known;
  // A capture is listed once for each crawler that committed it.
  const cidsOf = (some) => new Set(some.map((capture) => capture.cid));
  const held = cidsOf(captures.filter((capture) => capture.held));
  const span = period(captures[0].time, captures.at(-1).time);
  return [
    h("p", { class: "lead" },
      counted(cidsOf(captures).size, "capture"), versions > 0 && ` of ${counted(versions, "version")}`, `, ${span}`),
    disagreements.length > 0 && disagreementNotice(known, held),
    h("div", { class: "panel" }, timeAxis(captures), legend(captures.map((capture) => capture.verdict))),
    section("Captures", captureList(captures, held)),
  ];
}

/**
 * The address is another node's claim, so it must be a web address, and the link says where it leads.
 * @param {string?} claimed
 */
function outwardLink(claimed) {
  const target = URL.canParse(claimed) && new URL(claimed);
  if (!target || !["http:", "https:"].includes(target.protocol)) return "No address given";
  return h("a", { href: target.href, rel: "noopener noreferrer" }, "Open at ", literal(target.host));
}

/** @param {string} url */
async function otherArchives(url) {
  const others = (await ask("hints", { url })).archives.filter((archive) => !archive.own);
  if (!others.length) return empty("No other archive has told this one that it holds the site.");
  const columns = [
    { title: "Archive", kind: "main", cell: member },
    { title: "Captures", kind: "number", cell: (it) => number(it.count) },
    { title: "Period", cell: (it) => period(it.earliest, it.latest) },
    { title: "Open to", cell: (it) => READERS[it.readers] ?? "Not known" },
    { title: "Link", cell: (it) => outwardLink(it.timegate) },
  ];
  return [
    aside("These archives say that they hold this many captures of the site. The links lead to them."),
    paged(others, (rows) => table(columns, rows)),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const url = wholeUrl(query.get("url") ?? "");
  if (!url) return [heading("Timeline", { lead: "Find an address to see its captures." }), searchForm()];
  return [
    heading(literal(url, MAX_HEADING_LENGTH), { kind: "Timeline" }),
    region(() => history(url)),
    section("Other archives", region(() => otherArchives(url))),
  ];
}
