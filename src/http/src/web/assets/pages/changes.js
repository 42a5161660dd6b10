// The edits and removals that watching crawls have found.

import { ask } from "../api.js";
import { urlLink } from "../listing.js";
import { counted, moment, number } from "../format.js";
import { cursorPager } from "../paging.js";
import { paths } from "../paths.js";
import { badge } from "../verdicts.js";
import { action, actions, empty, heading, link, region, table } from "../widgets.js";

/** @param {string?} before */
async function list(before) {
  const { changes, next } = await ask("changes", { before });
  if (!changes.length) return empty("No watched page is known to have changed.");
  const words = ({ verdict, removed_words: removed, added_words: added }) =>
    verdict === "edited" && removed + added > 0
      ? `${counted(removed, "word")} out, ${number(added)} in`
      : "Compare";
  const columns = [
    { title: "Address", kind: "main", cell: ({ url }) => urlLink(url) },
    { title: "Verdict", cell: ({ verdict }) => badge(verdict) },
    { title: "Difference", cell: (it) => link(paths.diff(it.before, it.after), words(it)) },
    { title: "Before", cell: (it) => link(paths.capture(it.before), moment(it.before_time)) },
    { title: "After", cell: (it) => link(paths.capture(it.after), moment(it.after_time)) },
  ];
  return [table(columns, changes), cursorPager("before", next)];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const lead = "Watched pages that were edited or removed, the latest first. Each date leads to its proof.";
  return [
    heading("Changes", { lead }),
    actions(action("/changes.atom", "Follow the Atom feed")),
    region(() => list(query.get("before"))),
  ];
}
