// What became of each URL between two crawls: a chart of the verdicts, and a list for each.

import { ask } from "../api.js";
import { announce, fill, h, svg } from "../dom.js";
import { counted, number, percent, sentence, shortened } from "../format.js";
import { comparable, holdings } from "../holdings.js";
import { otherForms, urlLink } from "../listing.js";
import { paged, pagedByNumber } from "../paging.js";
import { paths } from "../paths.js";
import { goToPlace, onPlace, placeOf } from "../place.js";
import { badge, VERDICT_ORDER, verdict } from "../verdicts.js";
import { aside, empty, field, heading, link, notice, region, section, table } from "../widgets.js";

/** The most that the node gives of each verdict. Each call compares afresh, so few are made. */
const SAMPLE_ROWS = 1000;

/** @typedef {{before: string?, after: string?}} Sides */

/** @param {Sides} sides */
async function sideChooser(sides) {
  const choices = comparable(await holdings());
  if (!choices.length && !sides.before) {
    return empty("There is nothing to compare yet. ", link("/upload", "Upload a crawl"), ".");
  }
  const select = (name) => {
    const chosen = sides[name];
    const options = [["", "Choose…"], ...choices];
    if (chosen && !choices.some(([value]) => value === chosen)) options.push([chosen, shortened(chosen)]);
    const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
    return h("select", { name, required: true }, options.map(option));
  };
  return h("form", { class: "inline", action: "/compare" },
    field("Earlier", select("before")),
    field("Later", select("after")),
    h("button", { class: "primary" }, "Compare"));
}

/**
 * @param {any[]} rows
 * @param {boolean} isLedgerOnly
 */
function rowTable(rows, isLedgerOnly) {
  const address = ({ url, before_url: earlier, url_hash: hash, reason }) => [
    url ? urlLink(url) : `The address with hash ${shortened(hash)}`,
    otherForms("Was at", [earlier], url),
    reason && aside(sentence(reason)),
  ];
  const words = (count) => (count == null ? null : number(count));
  const evidence = ({ before, after }) => before && after && !isLedgerOnly
    ? link(paths.diff(before, after), "What changed")
    : link(paths.capture(after ?? before), "Details and proof");
  const hasWords = rows.some((row) => row.removed_words || row.added_words);
  const columns = [
    { title: "Address", kind: "main", cell: address },
    hasWords && { title: "Words removed", kind: "number", cell: (row) => words(row.removed_words) },
    hasWords && { title: "Words added", kind: "number", cell: (row) => words(row.added_words) },
    { title: "Evidence", cell: evidence },
  ];
  return table(columns, rows);
}

/**
 * The URLs of one verdict.
 * @param {any} sum
 * @param {string} name
 */
function verdictList(sum, name) {
  const { before, after } = sum;
  const samples = new Map([[0, sum]]);
  return pagedByNumber("page", sum.counts[name], (start, end) => {
    const skip = start - (start % SAMPLE_ROWS);
    const show = () => rowTable((samples.get(skip).rows[name] ?? []).slice(start - skip, end - skip), sum.ledger_only);
    const load = async () => {
      samples.set(skip, await ask("compare", { before, after, sample: SAMPLE_ROWS, skip }));
      return show();
    };
    return samples.has(skip) ? show() : region(load, "Comparing again…");
  });
}

/**
 * A bar for each verdict. Choosing one lists its URLs.
 * @param {any} sum
 */
function chartAndList(sum) {
  const names = VERDICT_ORDER.filter((name) => name in sum.counts);
  const largest = Math.max(...Object.values(sum.counts));
  const list = h("div");
  const open = (name) => {
    for (const bar of bars) bar.setAttribute("aria-pressed", String(bar.dataset.verdict === name));
    list.dataset.shown = name;
    const { label, meaning } = verdict(name);
    const title = `${label}: ${counted(sum.counts[name], "address", "addresses")}`;
    fill(list, section(title, aside(meaning), verdictList(sum, name)));
    return title;
  };
  const bar = (name) => {
    const count = sum.counts[name];
    const onclick = () => {
      goToPlace({ verdict: name, page: null });
      announce(open(name));
    };
    // The least count still gets a bar that can be seen.
    const width = `${count && Math.max(0.4, (100 * count) / largest)}%`;
    return h("button", { type: "button", class: "bar", "data-verdict": name, disabled: !count, onclick },
      badge(name),
      svg("svg", { "aria-hidden": "true" }, svg("rect", { width, height: "100%", rx: 2 })),
      h("span", { class: "number" }, number(count)),
      h("span", { class: "number aside" }, percent(count, sum.urls)));
  };
  const bars = names.map(bar);
  const filled = names.filter((name) => sum.counts[name]);
  const chosen = () => filled.find((name) => name === (placeOf("verdict") ?? location.hash.slice(1))) ?? filled[0];
  open(chosen());
  onPlace(list, () => chosen() !== list.dataset.shown && announce(open(chosen())));
  return [
    section(`What became of ${counted(sum.urls, "address", "addresses")}`,
      aside("Choose a bar to list its addresses below."),
      h("div", { class: "panel chart" }, bars)),
    list,
  ];
}

/** @param {Sides} sides */
async function comparison(sides) {
  const sum = await ask("compare", { ...sides, sample: SAMPLE_ROWS });
  if (!sum.urls) return empty("Neither of these has a capture that can be shown.");
  announce("The comparison is ready");
  const hasLargest = sum.counts.edited > sum.largest_edits.length && sum.largest_edits.length > 0;
  return [
    sum.ledger_only && notice("plain", "Compared from the ledger alone",
      "The pages are not held here, so their addresses and words cannot be shown."),
    chartAndList(sum),
    hasLargest && section("The largest edits",
      paged("largest", sum.largest_edits, (rows) => rowTable(rows, sum.ledger_only))),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const sides = { before: query.get("before"), after: query.get("after") };
  return [
    heading("Compare two crawls", { lead: "See which pages were edited, removed or put behind a wall." }),
    region(() => sideChooser(sides)),
    sides.before && sides.after && region(() => comparison(sides), "Comparing. Large crawls take a while…"),
  ];
}
