// The form for checking proofs and files.

import { ask } from "../api.js";
import { checkAll, isProof } from "../checking.js";
import { choose, dropZone } from "../chooser.js";
import { fill, h } from "../dom.js";
import { counted, number } from "../format.js";
import { resultSection, summary } from "../results.js";
import { actions, aside, field, heading, notice, region } from "../widgets.js";

const ANSWERS = { good: "yes", bad: "no", caution: "with a caveat", plain: "not checked" };

/** @param {File[]} all */
async function sorted(all) {
  const areProofs = await Promise.all(all.map(isProof));
  return { proofs: all.filter((_, at) => areProofs[at]), files: all.filter((_, at) => !areProofs[at]) };
}

/** @param {import("../results.js").Result[]} results */
function tally(results) {
  const counts = Object.entries(ANSWERS)
    .map(([tone, answer]) => [results.filter((it) => it.tone === tone).length, answer])
    .filter(([count]) => count > 0);
  return `${counted(results.length, "result")}: ${counts.map(([count, answer]) => `${number(count)} ${answer}`).join(", ")}`;
}

/** @param {string?} ownChain */
function form(ownChain) {
  const proof = h("input", { type: "file", name: "proof", multiple: true });
  const file = h("input", { type: "file", name: "file", multiple: true });
  const chain = h("input", { name: "chain", class: "code", value: ownChain, spellcheck: "false" });
  const outcome = h("div", { class: "outcome", "aria-live": "polite" });

  const check = async () => {
    const trusted = chain.value.trim();
    const { proofs: misplaced, files } = await sorted([...file.files]);
    const proofs = [...proof.files, ...misplaced];
    if (!proofs.length && !files.length) return notice("plain", "Choose a proof, a file, or both");
    if (!trusted) return notice("plain", "Enter the id of the chain that you trust");
    const results = await checkAll(proofs, files, trusted);
    const hasMany = proofs.length > 1 || files.length > 1;
    return [hasMany && summary(results, tally(results)), results.map((it) => resultSection(it, hasMany))];
  };
  const run = () => fill(outcome, region(check, "Checking…")).scrollIntoView({ block: "center" });
  const onFiles = async (dropped) => {
    const { proofs, files } = await sorted(dropped);
    if (proofs.length) choose(proof, proofs);
    if (files.length) choose(file, files);
    run();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    run();
  };
  // An answer must not outlive the input that it was given for.
  const forget = () => fill(outcome);
  return [
    h("form", { class: "stacked", onsubmit, oninput: forget, onreset: forget },
      dropZone("Drop proofs, files, or both here", onFiles,
        field("Proof", proof, "From a capture's page, in this archive or another."),
        field("File", file, "The content of a page, a document, or a whole WARC.")),
      field("Chain", chain,
        "The id of the ledger that you trust. Anyone can start one, so get the id from those who run it."),
      actions(h("button", { class: "primary" }, "Verify"), h("button", { type: "reset" }, "Clear"))),
    outcome,
  ];
}

export function render() {
  return [
    heading("Verify a proof or a file", { lead: "Find out whether something is exactly what was archived." }),
    region(async () => form((await ask("id")).chain)),
    aside("This archive does the checking. To depend on no server, run ",
      h("code", {}, "warchain verify"), " on your own computer."),
  ];
}
