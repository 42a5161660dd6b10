// Checks proofs and files, each file against the proofs if there are any, and else against the archive.

import { ask, verify } from "./api.js";
import { h, literal } from "./dom.js";
import { groundInWords } from "./errors.js";
import { identifier, moment, statusInWords } from "./format.js";
import { urlLink } from "./listing.js";
import { paths } from "./paths.js";
import { causeInWords, explanation, standingNotice } from "./proof.js";
import { failedResult } from "./results.js";
import { facts, link, notice, table } from "./widgets.js";
import { withheldNotice } from "./withheld.js";

/** @typedef {import("./results.js").Result} Result */
/** @typedef {import("./errors.js").Withholding} Withholding */
/** @typedef {{file: File, verified: any}} HoldingProof */

const MAX_PROOF_BYTES = 2 << 20;
/** The browser hashes in one piece, so a larger file goes to the node. */
const MAX_HASHED_BYTES = 256 << 20;
/** How many of the records that hold a file are tried for one that is proven. */
const MAX_TRIES = 5;
const ENTER_CHAIN = "Enter the id of the chain that you trust, and verify again.";
const MEANINGS = { "invalid-http-request": "What you entered under Chain is not a chain's id. Check that you copied all of it." };

/**
 * Near its start, a proof has the CBOR of `"type": "proof"`.
 * @param {File} file
 */
export async function isProof(file) {
  const start = await file.slice(0, 24).text().catch(() => "");
  return file.size <= MAX_PROOF_BYTES && start.includes("dtypeeproof");
}

/**
 * What the archive has with a file's bytes, and their SHA-256.
 * @param {File} file
 */
async function lookUp(file) {
  const sha256 = await hashHere(file);
  return sha256 ? ask("find", { sha256 }) : ask("find", {}, file);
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

/** @param {any} verified */
function subject(verified) {
  return verified.kind === "capture" && facts({
    "Address": urlLink(verified.url),
    "Captured": !verified.supplied_as_file && `${moment(verified.time)}, says the crawler`,
    "Supplied as a file": verified.supplied_as_file && `Dated ${moment(verified.time)}, says the supplier`,
    "Answer": statusInWords(verified.status),
    "SHA-256": verified.body_sha256 && identifier(verified.body_sha256),
  });
}

/**
 * What goes with a verification that said yes.
 * @param {any} verified
 * @param {boolean} [hasFile] Whether a file was found to be the proof's body.
 */
function evidence(verified, hasFile) {
  return { notes: [subject(verified), standingNotice(verified)], details: explanation(verified, { hasFile }) };
}

/**
 * A proof holds whatever the archive withholds, but its reader should know why the page is not there.
 * @param {any} verified
 */
async function withheldContent({ body_sha256: sha256 }) {
  const found = sha256 && (await ask("find", { sha256 }).catch(() => null));
  return captureNotices(found?.withheld_captures);
}

/** @param {import("./withheld.js").WithheldCaptures[]} [withheld] */
function captureNotices(withheld = []) {
  return withheld.map((it) => withheldNotice(it, "of this content"));
}

/**
 * @param {File} file
 * @param {string} chain
 * @returns {Promise<HoldingProof | Result>}
 */
async function checkProof(file, chain) {
  if (!(await isProof(file))) {
    return { file, tone: "bad", title: "No, that is not a proof", paragraphs: ["A proof is a small file from a capture's page."] };
  }
  const answer = await verify("verify", { chain }, file);
  if (answer.verified) return { file, verified: answer };
  if (answer.other_chain) {
    const warning = "Anyone can start a chain, so get its id from those who run it, and not from the proof.";
    const claim = ["The proof names the chain ", identifier(answer.other_chain), ". ", warning];
    return { file, tone: "plain", title: "This proof is for another chain", paragraphs: [ENTER_CHAIN, claim] };
  }
  if (answer.needs_checkpoint) {
    const advice = "It is a short form that needs a checkpoint of its chain. Download the whole proof from the capture's page.";
    return { file, tone: "plain", title: "This page cannot check this proof", paragraphs: [advice] };
  }
  return { file, tone: "bad", title: "No, the proof does not hold", paragraphs: [causeInWords({ code: "invalid-proof" })] };
}

/**
 * The proof that is for a body with this hash.
 * @param {string} sha256
 * @param {HoldingProof[]} proofs
 */
async function proofOf(sha256, proofs) {
  const exact = proofs.find(({ verified }) => verified.body_sha256 === sha256);
  if (exact) return { proof: exact, how: "It matches byte for byte." };
  for (const proof of proofs) {
    const held = await ask(["captures", proof.verified.cid]).catch(() => null);
    if (proof.verified.body_sha256 && held?.body_sha256 === sha256) {
      return { proof, how: "The proof covers the bytes as they were received. This archive decodes those to your file." };
    }
  }
  return null;
}

/**
 * @param {File} file
 * @param {HoldingProof[]} proofs
 * @param {boolean} allHold Whether these are all the proofs that were given.
 * @returns {Promise<Result & {proof?: HoldingProof}>}
 */
async function checkAgainst(file, proofs, allHold) {
  if (!proofs.length) {
    return { file, tone: "plain", title: "This file was not checked", paragraphs: ["That takes a proof that holds."] };
  }
  const sha256 = (await hashHere(file)) ?? (await ask("find", {}, file)).sha256;
  const match = await proofOf(sha256, proofs);
  if (match) {
    const { proof, how } = match;
    const { notes, details } = evidence(proof.verified, true);
    const paragraphs = [["The proof is ", literal(proof.file.name), ". ", how]];
    const title = "Yes, this is the file that was archived";
    return { file, tone: "good", title, paragraphs, notes: [notes, await withheldContent(proof.verified)], details, proof };
  }
  const details = proofs.length === 1 && subject(proofs[0].verified);
  if (!allHold || proofs.some(({ verified }) => !verified.body_sha256)) {
    const cause = allHold ? "A proof is of a revisit, and covers no content." : "It matches no proof that holds, but may belong to another.";
    return { file, tone: "caution", title: "The proofs cannot tell", paragraphs: [cause], details };
  }
  const which = proofs.length === 1 ? ["The proof ", literal(proofs[0].file.name), " holds"] : "The proofs hold";
  const paragraphs = [
    [which, ", but for other content. One changed byte is enough, as from saving a page anew."],
    ["Your file's SHA-256 is ", identifier(sha256), "."],
  ];
  return { file, tone: "bad", title: "No, this is not the file that was archived", paragraphs, details };
}

/**
 * @param {any[]} captures
 * @param {any[]} files
 */
function holders(captures, files) {
  /** @type {import("./widgets.js").Column<any>[]} */
  const captureColumns = [
    { title: "Address", kind: "main", cell: (it) => urlLink(it.url, paths.capture(it.cid)) },
    { title: "Captured", cell: (it) => moment(it.time) },
  ];
  /** @type {import("./widgets.js").Column<any>[]} */
  const fileColumns = [
    { title: "Uploaded as", kind: "main", cell: (it) => link(paths.collection(it.crawl), literal(it.name)) },
  ];
  return [
    h("h3", {}, "Where the archive holds it"),
    captures.length > 0 && table(captureColumns, captures),
    files.length > 0 && table(fileColumns, files),
  ];
}

/**
 * @param {Withholding[]} grounds
 * @param {string} what
 */
function groundNotices(grounds, what) {
  return grounds.map((it) => groundInWords(it, what)).map(({ title, detail }) => notice("caution", title, detail));
}

/**
 * @param {File} file
 * @param {any} found An answer that lists nothing.
 * @returns {Result}
 */
function notListed(file, found) {
  const notes = [...captureNotices(found.withheld_captures), ...groundNotices(found.withheld_files ?? [], "This file")];
  if (notes.length) {
    const cause = "The archive was given exactly these bytes. It does not give them out, and so gives no proof.";
    return { file, tone: "caution", title: "This file was archived, but is withheld", paragraphs: [cause], notes };
  }
  const paragraphs = [
    "Nothing here has exactly these bytes. The file may have been changed, or be held elsewhere.",
    ["Its SHA-256 is ", identifier(found.sha256), "."],
  ];
  return { file, tone: "bad", title: "No, this archive does not hold that file", paragraphs };
}

/**
 * @param {File} file
 * @param {string} chain
 * @returns {Promise<Result>}
 */
async function checkInArchive(file, chain) {
  const found = await lookUp(file);
  /** @type {{cid: string, withheld?: Withholding[]}[]} */
  const all = [...found.captures, ...found.files];
  if (!all.length) return notListed(file, found);
  const whole = all.filter((it) => !it.withheld);
  let answer;
  for (const { cid } of (whole.length ? whole : all).slice(0, MAX_TRIES)) {
    answer = await verify(["verify", cid], { chain });
    if (answer.verified) break;
  }
  const places = holders(found.captures, found.files);
  const gaps = whole.length ? [] : groundNotices(all[0].withheld ?? [], "A part of this file");
  if (answer.verified) {
    const { notes, details } = evidence(answer);
    /** @type {Pick<Result, "tone" | "title" | "paragraphs">} */
    const words = gaps.length
      ? { tone: "caution", title: "This file was archived, but cannot be had whole", paragraphs: ["The archive was given exactly these bytes, and gives out only some of them."] }
      : { tone: "good", title: "Yes, this file is in the archive", paragraphs: ["It matches the record byte for byte."] };
    return { file, ...words, notes: [gaps, notes], details: [details, places] };
  }
  if (answer.withheld) return notListed(file, { withheld_files: [answer.withheld] });
  const unproven = { file, notes: gaps, details: places };
  return answer.code === "no-trusted-commit"
    ? { ...unproven, tone: "caution", title: "The file is held here, but not proven on this chain", paragraphs: [causeInWords(answer), ENTER_CHAIN] }
    : { ...unproven, tone: "bad", title: "No, the file is held here but not proven", paragraphs: [causeInWords(answer)] };
}

/**
 * @param {HoldingProof} proof One that no file matched.
 * @param {boolean} hasFiles
 * @returns {Promise<Result>}
 */
async function proofAlone({ file, verified }, hasFiles) {
  const { notes, details } = evidence(verified);
  const found = { file, notes: [notes, await withheldContent(verified)], details };
  return hasFiles
    ? { ...found, tone: "caution", title: "The proof holds, but none of your files is its content", paragraphs: [] }
    : { ...found, tone: "good", title: "Yes, the proof holds", paragraphs: ["Add the file too, to see if it is the one meant."] };
}

/**
 * One result for each file, and for each proof of which a file's result does not tell.
 * @param {File[]} proofs
 * @param {File[]} files
 * @param {string} chain The id of the chain that the reader trusts.
 */
export async function checkAll(proofs, files, chain) {
  /** @type {HoldingProof[]} */
  const holding = [];
  /** @type {(Result & {proof?: HoldingProof})[]} */
  const results = [];
  for (const file of proofs) {
    const checked = await checkProof(file, chain).catch((error) => failedResult(file, error, MEANINGS));
    if ("verified" in checked) holding.push(checked);
    else results.push(checked);
  }
  for (const file of files) {
    const check = proofs.length ? checkAgainst(file, holding, holding.length === proofs.length) : checkInArchive(file, chain);
    results.push(await check.catch((error) => failedResult(file, error, MEANINGS)));
  }
  const isToldOf = (/** @type {HoldingProof} */ proof) =>
    (proofs.length === 1 && files.length > 0) || results.some((it) => it.proof === proof);
  for (const proof of holding.filter((it) => !isToldOf(it))) results.push(await proofAlone(proof, files.length > 0));
  return results;
}
