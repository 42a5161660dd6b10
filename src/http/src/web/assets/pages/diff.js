// The words that differ between two captures, side by side.

import { ask } from "../api.js";
import { fill, h, literal } from "../dom.js";
import { counted, moment, sentence } from "../format.js";
import { searchForm, urlLink } from "../listing.js";
import { paged } from "../paging.js";
import { paths } from "../paths.js";
import { badge, verdict } from "../verdicts.js";
import { aside, empty, heading, link, region, section } from "../widgets.js";

/** @typedef {{change: "same" | "removed" | "added", text: string}[]} Passage */

const SIDES = {
  before: { title: "Before", change: "removed", tag: "del" },
  after: { title: "After", change: "added", tag: "ins" },
};

/**
 * @param {Passage} passage
 * @param {{title: string, change: string, tag: string}} side
 */
function wording(passage, side) {
  const segment = ({ change, text }) => {
    if (change === "same") return text;
    const words = text.trimEnd();
    return change === side.change && [h(side.tag, {}, words), text.slice(words.length)];
  };
  return h("div", {},
    h("span", { class: "side" }, side.title),
    h("p", { dir: "auto" }, passage.map(segment)));
}

/**
 * @param {string} name
 * @param {Passage[]} all
 * @param {string} ifNone
 */
function passages(name, all, ifNone) {
  if (!all.length) return empty(ifNone);
  const row = (passage) =>
    h("div", { class: "passage" }, Object.values(SIDES).map((side) => wording(passage, side)));
  return paged(name, all, (page) => h("div", { class: "passages" }, page.map(row)));
}

/**
 * @param {any} difference
 * @param {keyof SIDES} side
 */
function source(difference, side) {
  const cid = difference[side];
  const { title } = SIDES[side];
  return h("div", { class: `source ${side}`, role: "group", "aria-label": title },
    h("p", { class: "kind" }, title),
    h("strong", {}, moment(difference[`${side}_time`])),
    difference.before_url !== difference.after_url && h("p", {}, urlLink(difference[`${side}_url`])),
    h("p", { class: "links" },
      link(paths.read(cid), "Read the page"),
      link(paths.capture(cid), "Details and proof")));
}

/** @param {any} difference */
function report(difference) {
  const { removed_words: removed, added_words: added, reason } = difference;
  const tally = `${counted(removed, "word")} removed, ${counted(added, "word")} added.`;
  return [
    h("p", { class: "links summary" },
      badge(difference.verdict),
      h("span", {},
        reason ? sentence(reason) : verdict(difference.verdict).meaning,
        removed + added > 0 && ` ${tally}`),
      link(paths.timeline(difference.after_url), "All captures")),
    h("div", { class: "pair" }, source(difference, "before"), source(difference, "after")),
    difference.is_text
      ? [
        section("Headline and article", passages("article", difference.article, "No word of these differs.")),
        section("The rest of the page", passages("other", difference.other, "No other word differs.")),
        aside("Only the passages that changed are shown. Images and the targets of links are not compared."),
      ]
      : empty("One of these captures has no text, so there are no words to compare."),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const [before, after] = [query.get("before"), query.get("after")];
  if (!before || !after) {
    const lead = "Find an address, and choose two captures on its timeline.";
    return [heading("What changed", { lead }), searchForm()];
  }
  const title = h("div", {}, heading("What changed"));
  const content = async () => {
    const difference = await ask("diff", { before, after });
    fill(title, heading(literal(difference.after_url, 500), { kind: "What changed" }));
    return report(difference);
  };
  return [title, region(content, "Comparing…")];
}
