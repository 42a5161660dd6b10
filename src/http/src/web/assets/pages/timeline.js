// Every capture of one page, under any form of its address, and the other archives that may hold it.

import { ask } from "../api.js";
import { timeAxis } from "../axis.js";
import { fill, h, literal } from "../dom.js";
import { counted, member, moment, number, period, sentence, statusInWords } from "../format.js";
import { searchForm, urlLink } from "../listing.js";
import { paged } from "../paging.js";
import { paths } from "../paths.js";
import { keepPlace, placeOf } from "../place.js";
import { badge, legend } from "../verdicts.js";
import { aside, empty, heading, link, notice, region, section, table } from "../widgets.js";
import { withheldNotices } from "../withheld.js";

const MAX_DISAGREEMENTS = 10;
const MAX_HEADING_LENGTH = 500;
const MAX_ADDRESS_LENGTH = 120;
const MAX_SUGGESTIONS = 10;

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
 * The list, in which any two captures can be chosen. The choice is kept in the address.
 * @param {any[]} captures
 * @param {Set<string>} held
 * @param {string} url The address in the heading.
 */
function captureList(captures, held, url) {
  const heldCapture = (cid) => captures.find((it) => it.held && it.cid === cid);
  // A redirect or an outage has no words to compare.
  const versions = new Set(captures.filter((it) => it.held && it.version).map((it) => it.cid));
  const [before, after] = [...(versions.size > 1 ? versions : held)].slice(-2).map(heldCapture);
  const chosen = { before: heldCapture(placeOf("before")) ?? before, after: heldCapture(placeOf("after")) ?? after };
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
      keepPlace({ [side]: capture.cid });
      describe();
    },
  });
  const showsAddresses = captures.some((capture) => capture.url !== url);
  const time = (capture) => [
    link(paths.read(capture.cid), moment(capture.time)),
    showsAddresses && aside(literal(capture.url, MAX_ADDRESS_LENGTH)),
    !held.has(capture.cid) && aside("Known from the ledger, not held here"),
  ];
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
  const list = paged("captures", captures.toReversed(), (rows) => table(columns, rows));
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

/** @param {string[]} urls */
function separateNotice(urls) {
  return notice("plain", "A similar address is a different page",
    "One crawl got something else from it, so it has a timeline of its own.",
    ...urls.map((url) => urlLink(url)));
}

/** @param {any} known */
function history(known) {
  const { url, captures, versions, disagreements, separate } = known;
  // A capture is listed once for each crawler that committed it.
  const cidsOf = (some) => new Set(some.map((capture) => capture.cid));
  const held = cidsOf(captures.filter((capture) => capture.held));
  const span = period(captures[0].time, captures.at(-1).time);
  return [
    h("p", { class: "lead" },
      counted(cidsOf(captures).size, "capture"), versions > 0 && ` of ${counted(versions, "version")}`, `, ${span}`),
    separate.length > 0 && separateNotice(separate),
    disagreements.length > 0 && disagreementNotice(known, held),
    h("div", { class: "panel" }, timeAxis(captures), legend(captures.map((capture) => capture.verdict))),
    section("Captures", captureList(captures, held, url)),
  ];
}

/**
 * Null if no capture can be shown. The notices of withholding then give any ground.
 * @param {string} url
 */
function historyIfShown(url) {
  return ask("history", { url }).catch((error) => {
    if (error.status === 404 || error.code === "withheld") return null;
    throw error;
  });
}

/**
 * The pages that differ from what was typed only as pasted addresses do, as in a last slash.
 * @param {string} typed
 * @returns {Promise<string[]>}
 */
async function likelyPages(typed) {
  const found = await ask("search", { url: typed, match: "exact", limit: MAX_SUGGESTIONS }).catch((error) => {
    if (error.status === 400) return { urls: [] };
    throw error;
  });
  return found.urls.slice(0, MAX_SUGGESTIONS).map((page) => page.url);
}

/**
 * @param {string} typed
 * @param {(url: string) => void} onOtherAddress Called if the history is that of a slightly different address.
 */
async function closestHistory(typed, onOtherAddress) {
  const url = wholeUrl(typed);
  const [known, withheld] = await Promise.all([historyIfShown(url), withheldNotices(typed)]);
  if (known) return [withheld, history(known)];
  const likely = await likelyPages(typed);
  const closest = likely.length === 1 && await historyIfShown(likely[0]);
  const asked = literal(url, MAX_HEADING_LENGTH);
  if (closest) {
    onOtherAddress(closest.url);
    return [withheld, aside("This is the closest address to ", asked, "."), history(closest)];
  }
  if (likely.length) {
    return [withheld, notice("plain", "Which page do you mean?", ...likely.map((page) => urlLink(page)))];
  }
  if (withheld.length) return withheld;
  const similar = link(paths.search(typed), "Look for similar addresses");
  return empty("This archive knows of no capture of that address. ", similar, ".");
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
    paged("archives", others, (rows) => table(columns, rows)),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const typed = (query.get("url") ?? "").trim();
  const url = wholeUrl(typed);
  if (!url) return [heading("Timeline", { lead: "Find an address to see its captures." }), searchForm()];
  const title = h("div");
  const name = (address) => fill(title, heading(literal(address, MAX_HEADING_LENGTH), { kind: "Timeline" }));
  return [
    name(url),
    region(() => closestHistory(typed, name)),
    section("Other archives", region(() => otherArchives(url))),
  ];
}
