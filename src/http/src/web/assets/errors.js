// Errors in a reader's words. They are chosen by code, since the node's own messages are for operators.

import { literal, prose } from "./dom.js";
import { moment } from "./format.js";
import { isCid } from "./paths.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {{ground: string, until: string?, reason: string?}} Withholding */
/** @typedef {{title: string, detail: Content}} Words */

const MAX_NAME_LENGTH = 80;
const SIGN_IN = "If you expect it in a closed collection, sign in first.";
const TELL_OWNER = "Please tell the archive's owner.";

/** @type {[string[], string][]} Codes, and what they mean to a reader. */
const MEANINGS = [
  [["unreachable"], "The archive cannot be reached, or broke off its answer."],
  [["not-found", "no-such-collection"], `This is not in the archive. ${SIGN_IN}`],
  [["not-a-cid"], "Nothing here has such a name. Check that the link was copied whole."],
  [["not-a-whole-url", "invalid-replay-url"], "That is not a web address. One looks like example.org/page."],
  [["invalid-capture-query"], "The archive cannot search for that. Try an address, or the start of one."],
  [["too-many-captures"], "Too many captures match. Try a longer address."],
  [["invalid-http-request", "invalid-command-input", "invalid-time", "invalid-timestamp", "invalid-hex"],
    "A part of this page's address cannot be read. Check that the link was copied whole."],
  [["is-a-capture"], "This link names one capture, where a crawl or a collection is needed."],
  [["is-a-crawl"], "This link names a whole crawl or collection, where one capture is needed."],
  [["invalid-data", "not-a-crawl-or-collection", "invalid-site-request"],
    "This link names something of another kind than this page shows."],
  [["keyed-entries"], "This crawl belongs to a closed collection, and cannot be compared without its content."],
  [["content-too-large", "snapshot-too-large", "fetch-too-large"], "This is larger than the archive can show."],
  [["capture-unavailable"], "This was archived, but neither this archive nor its partners can give it now."],
  [["block-damaged"], `The archive's copy of this is damaged. ${TELL_OWNER}`],
  [["verification-failed", "commit-invalid", "ledger-entry-mismatch", "payload-mismatch", "wrong-body-length"],
    `What is stored does not agree with the ledger, or a part of it is missing. ${TELL_OWNER}`],
  [["invalid-proof", "ledger-rule-broken", "invalid-record-signature"],
    "The proof is damaged or was changed: its signatures and fingerprints do not agree."],
  [["chain-forked"], "The chain's validators have signed two different histories, so it proves nothing."],
  [["no-trusted-commit"], "This chain has no record of it. It may still be waiting, or be on another chain."],
  [["not-committed", "consensus-failed"], "The validators have not committed it yet. Try again later."],
  [["chain-unusable"], "This archive has no usable ledger yet."],
  [["newer-format"], "A later version of warchain wrote this, and this archive cannot read it yet."],
  [["token-required"], "Only the archive's owner and staff may do this. Sign in with your token."],
  [["not-allowed"], "Your token does not allow this. Ask an admin for one that does."],
  [["forbidden-origin"], `The archive is not set up to answer at this address. ${TELL_OWNER}`],
];

/** @type {Record<string, string>} For answers without a known code, such as a proxy's. */
const BY_STATUS = {
  413: "The file is larger than this archive's server accepts.",
  502: "The archive cannot be reached. Try again later.",
  504: "The archive took too long to answer. Try again later.",
  507: `The archive's disk is full, or cannot be written to. ${TELL_OWNER}`,
};

/**
 * @param {Withholding} withholding
 * @param {string} [subject]
 * @param {boolean} [isPlural]
 * @returns {Words}
 */
export function groundInWords({ ground, until, reason }, subject = "This content", isPlural = false) {
  const [is, was] = isPlural ? ["are", "were"] : ["is", "was"];
  /** @type {Record<string, [string, string]>} */
  const grounds = {
    erased: [`${was} erased`, "The archive held this, and then destroyed it for good."],
    blocked: [`${is} blocked`, "The archive withholds this from its readers."],
    embargoed: [`${is} under embargo`, `The archive withholds this until ${moment(until)} UTC.`],
    credentials: [`${is} withheld`, "A password or a key was recorded with this."],
  };
  const [state, meaning] = grounds[ground] ?? [`${is} withheld`, "The archive does not give this out."];
  const given = reason && [" The reason given is “", prose(reason), "”."];
  return { title: `${subject} ${state}`, detail: [meaning, given] };
}

/** @param {string | undefined} code */
export function meaningOf(code) {
  return MEANINGS.find(([codes]) => codes.includes(code ?? ""))?.[1];
}

/**
 * @param {any} error A refusal by the node, or anything else that was thrown.
 * @param {Record<string, Content>} [meanings] By code, for a form that knows better.
 * @returns {Words & {tone: "bad" | "caution" | "plain"}}
 */
export function errorInWords(error, meanings = {}) {
  const { code, status, asked } = error;
  if (error.answer?.withheld) return { tone: "caution", ...groundInWords(error.answer.withheld) };
  if (code === "server-unavailable" || status === 429) {
    return { tone: "caution", title: "Busy. Try again in a moment", detail: "The archive cannot answer just now." };
  }
  if (["NotFoundError", "NotReadableError"].includes(error.name)) {
    const detail = "It may have been moved or changed. If it is a folder, choose the files in it.";
    return { tone: "bad", title: "Your browser cannot read this file", detail };
  }
  const unknown = status ? `The archive could not do this. ${TELL_OWNER}` : "Something went wrong in this page.";
  const meaning = meanings[code] ?? meaningOf(code) ?? BY_STATUS[status] ?? unknown;
  // A name helps to find a typing mistake. An identifier would tell a reader nothing.
  const isNamed = asked && asked.length <= MAX_NAME_LENGTH && !isCid(asked) && [400, 404].includes(status);
  const detail = [isNamed && ["You asked for “", literal(asked), "”. "], meaning];
  return { tone: "bad", title: "That did not work", detail };
}
