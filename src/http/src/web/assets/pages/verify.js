// Checks a proof, a file, or the one against the other.

import { ask, verify } from "../api.js";
import { choose, dropZone } from "../chooser.js";
import { fill, h, literal } from "../dom.js";
import { identifier, moment, sentence, statusInWords } from "../format.js";
import { urlLink } from "../listing.js";
import { paths } from "../paths.js";
import { explanation, standingNotice } from "../proof.js";
import { actions, aside, facts, field, heading, link, notice, paged, region, section, table }
  from "../widgets.js";

const MAX_PROOF_BYTES = 2 << 20;
/** The browser hashes in one piece, so a larger file goes to the node. */
const MAX_HASHED_BYTES = 256 << 20;
/** How many of the records that hold a file are tried for one that is proven. */
const MAX_TRIES = 5;

/**
 * Near its start, a proof has the CBOR of `"type": "proof"`.
 * @param {File} file
 */
async function isProof(file) {
  return (await file.slice(0, 24).text()).includes("dtypeeproof");
}

/**
 * The file's SHA-256, or null if the browser cannot work it out.
 * @param {File} file
 */
async function hashHere(file) {
  if (!crypto.subtle || file.size >= MAX_HASHED_BYTES) return null;
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {any} result */
function subject(result) {
  return result.kind === "capture" && facts({
    "Address": urlLink(result.url),
    "Captured": !result.supplied_as_file && `${moment(result.time)}, says the crawler`,
    "Supplied as a file": result.supplied_as_file && `Dated ${moment(result.time)}, says the supplier`,
    "Answer": statusInWords(result.status),
    "SHA-256": result.body_sha256 && identifier(result.body_sha256),
  });
}

/**
 * @param {string} title
 * @param {string} detail
 * @param {any} result
 * @param {boolean} [hasFile]
 */
function yes(title, detail, result, hasFile) {
  return [
    notice("good", title, detail),
    subject(result),
    standingNotice(result),
    explanation(result, { hasFile }),
  ];
}

/**
 * @param {File} proof
 * @param {File | undefined} file
 * @param {string} chain
 */
async function checkProof(proof, file, chain) {
  if (proof.size > MAX_PROOF_BYTES || !(await isProof(proof))) {
    return notice("bad", "No, that is not a proof", "A proof is a small file from a capture's page.");
  }
  const result = await verify("verify", { chain }, proof);
  if (!result.verified) return notice("bad", "No, the proof does not hold", sentence(result.reason));
  if (!file) return yes("Yes, the proof holds", "Add the file too, to see if it is the one meant.", result);
  if (!result.body_sha256) {
    const cause = "The proof holds, but it is of a revisit and covers no content.";
    return [notice("caution", "This proof cannot tell", cause), subject(result)];
  }
  const sha256 = (await hashHere(file)) ?? (await ask("find", {}, file)).sha256;
  if (sha256 === result.body_sha256) {
    return yes("Yes, this is the file that was archived", "It matches byte for byte.", result, true);
  }
  const held = await ask(["captures", result.cid]).catch(() => null);
  if (sha256 === held?.body_sha256) {
    const detail = "The proof covers the bytes as they were received. This archive decodes those to your file.";
    return yes("Yes, this is the file that was archived", detail, result, true);
  }
  return [
    notice("bad", "No, this is not the file that was archived",
      "The proof holds, but for other content. One changed byte is enough, as from saving a page anew.",
      ["Your file's SHA-256 is ", identifier(sha256), "."]),
    subject(result),
  ];
}

/** @param {{captures: any[], files: any[]}} found */
function holders({ captures, files }) {
  const captureColumns = [
    { title: "Address", kind: "main", cell: (it) => urlLink(it.url, paths.capture(it.cid)) },
    { title: "Captured", cell: (it) => moment(it.time) },
  ];
  const fileColumns = [
    { title: "Uploaded as", kind: "main", cell: (it) => link(paths.collection(it.crawl), literal(it.name)) },
  ];
  return section("Where the archive holds it",
    captures.length > 0 && paged(captures, (rows) => table(captureColumns, rows)),
    files.length > 0 && paged(files, (rows) => table(fileColumns, rows)));
}

/**
 * @param {File} file
 * @param {string?} chain
 */
async function checkFile(file, chain) {
  const sha256 = await hashHere(file);
  const found = await (sha256 ? ask("find", { sha256 }) : ask("find", {}, file));
  const candidates = [...found.captures, ...found.files].slice(0, MAX_TRIES);
  if (!candidates.length) {
    return notice("bad", "No, this archive does not hold that file",
      "Nothing here has exactly these bytes. The file may have been changed, or be held elsewhere.",
      ["Its SHA-256 is ", identifier(found.sha256), "."]);
  }
  let result;
  for (const { cid } of candidates) {
    result = await verify(["verify", cid], { chain });
    if (result.verified) break;
  }
  return [
    result.verified
      ? yes("Yes, this file is in the archive", "It matches the record byte for byte.", result)
      : notice("bad", "No, the file is held here but not proven", sentence(result.reason)),
    holders(found),
  ];
}

/** @param {string?} ownChain */
function form(ownChain) {
  const proof = h("input", { type: "file", name: "proof" });
  const file = h("input", { type: "file", name: "file" });
  const chain = h("input", { name: "chain", class: "code", value: ownChain, spellcheck: "false" });
  const outcome = h("div", { class: "outcome", "aria-live": "polite" });

  const check = async () => {
    const [trusted, [chosenProof], [chosenFile]] = [chain.value.trim(), proof.files, file.files];
    if (!chosenProof && !chosenFile) return notice("plain", "Choose a proof, a file, or both");
    if (!trusted) return notice("plain", "Enter the id of the chain that you trust");
    return chosenProof ? checkProof(chosenProof, chosenFile, trusted) : checkFile(chosenFile, trusted);
  };
  const run = () => fill(outcome, region(check, "Checking…")).scrollIntoView({ block: "center" });
  const onFiles = async (dropped) => {
    for (const each of dropped) choose((await isProof(each)) ? proof : file, each);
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
      dropZone("Drop a proof, a file, or both here", onFiles,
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
