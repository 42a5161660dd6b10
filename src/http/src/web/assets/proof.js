// A verification in plain words: what it shows, and what it does not.

import { h } from "./dom.js";
import { groundInWords, meaningOf } from "./errors.js";
import { counted, identifier, member, moment, number, sentence } from "./format.js";
import { facts, notice } from "./widgets.js";

const GLOSSARY = {
  "Crawler": "Whoever fetched the page from the site, and signed for what came back.",
  "Chain": "The ledger, which only grows, in numbered blocks. A block's number is its height.",
  "Validator": "A member who signs the chain's blocks. Its stake is the weight of its signature.",
  "Committed": "Entered in a block that validators with over two thirds of the stake have signed.",
  "Fork": "Two different blocks at one height, which takes dishonest validators or stolen keys.",
  "SHA-256": "A fingerprint of the content. It changes if a single byte does.",
};

/**
 * @param {any} result The API's verification.
 * @returns {{tone: "good" | "caution" | "bad", title: string}}
 */
export function standing(result) {
  if (result.withheld) return { tone: "caution", title: groundInWords(result.withheld).title };
  if (result.other_chain) return { tone: "caution", title: "Not proven on this chain" };
  if (!result.verified) return { tone: "bad", title: "Not proven" };
  if (result.revoked.length) return { tone: "caution", title: "Signed with a key that was later revoked" };
  const doubts = [
    result.self_attested && "self-attested",
    result.supplied_as_file && "supplied as a file",
    result.dated_in_future && "dated in the future",
  ].filter(Boolean);
  if (doubts.length) return { tone: "caution", title: `Unaltered, but ${doubts.join(" and ")}` };
  return { tone: "good", title: `Unaltered, signed by ${counted(result.signers.length, "validator")}` };
}

/** @param {any} result A verification that said no. */
export function causeInWords({ withheld, other_chain: otherChain, code }) {
  if (withheld) return groundInWords(withheld).detail;
  if (otherChain) return ["It is committed on another chain, whose id is ", identifier(otherChain), "."];
  if (code === "not-found") return "The archive lacks some of what is needed to check this.";
  return meaningOf(code) ?? "What is stored does not agree with the ledger.";
}

/** @param {any} result */
export function standingNotice(result) {
  const { tone, title } = standing(result);
  if (!result.verified) return notice(tone, title, causeInWords(result));
  const since = result.dated_in_future
    ? "This record has not changed since it was committed"
    : `This record has not changed since ${moment(result.committed_at)} UTC`;
  const basis = result.self_attested
    ? `${since}, on the word of a single validator. No one else has signed for it.`
    : `${since}, when the validators entered it in the ledger that they keep together.`;
  const cut = result.truncated && "The crawler got only the start of the content.";
  const supplied = result.supplied_as_file
    ? "It was not fetched from the site. Its address and date are the word of whoever supplied it."
    : result.supplied_files > 0 && `It has ${counted(result.supplied_files, "capture")} supplied as a file.`;
  return notice(tone, title, basis, supplied, cut, ...result.warnings.map(sentence));
}

/** @param {any} result */
function origin({ supplied_as_file: isSupplied, resource }) {
  if (isSupplied) return "That the site ever served it. Its address and date are the supplier's claims.";
  if (resource) return "That the site ever served it. The record holds no answer from a site.";
  return "That the site served it, or when. Those are the crawler's claims.";
}

/**
 * What `not_proven` lists, without its advice for the command line.
 * @param {any} result
 * @param {boolean} hasFile
 */
function limits(result, hasFile) {
  const { earliest_commit: earliest, revocations_known_to: knownTo, kind } = result;
  const contentOf = (count, noun, which) => count > 0 && `The content of ${counted(count, noun)} ${which}.`;
  return [
    origin(result),
    result.dated_in_future && "When it was committed. The block is dated in the future.",
    earliest && !earliest.trusted && "The time of the first commit, unless you trust its chain too.",
    result.self_attested && "Anything beyond one validator's word. That key could sign another history.",
    `That no key was stolen, or revoked ${knownTo == null ? "later" : `after block ${number(knownTo)}`}.`,
    `That the chain has no fork${result.in_history ? "" : ", or that retired keys did not forge this block"}.`,
    kind === "capture" && (result.body_sha256
      ? !result.content_checked && !hasFile && "That any file is this content. Add the file to find out."
      : "The content. This is a revisit, and its original is not at hand on this chain."),
    result.supplied_files > 0 && `That a site served the ${counted(result.supplied_files, "capture")} supplied as a file.`,
    contentOf(result.erased, "erased capture", "in it"),
    contentOf(result.left_out, "part", "with passwords or keys that this copy was not given"),
    contentOf(result.revisits_without_original, "revisit", "whose original is not here on this chain"),
    kind === "collection" && "Which crawls make up the collection. Each is committed, but the list is not.",
  ].filter(Boolean);
}

/** @param {any} result */
function witnesses({ independent_crawlers: count, seen_by: seenBy, crawler }) {
  if (count == null) return null;
  const others = seenBy.filter(({ key }) => key !== crawler);
  if (!others.length) return "No other crawler has recorded the same content at this address.";
  return h("ul", { class: "bare" }, others.map((other) => h("li", {}, member(other))));
}

/**
 * @param {any} result A verification that said yes.
 * @param {{hasFile?: boolean}} [options] Whether a file was found to be the proof's body.
 */
export function explanation(result, { hasFile = false } = {}) {
  const signer = (validator) =>
    h("li", {}, member(validator), `, stake ${number(validator.stake)} of ${number(result.total_stake)}`);
  const earliest = result.earliest_commit;
  const revoked = result.revoked.map((it) => h("li", {}, member(it), `, on ${moment(it.time)}`));
  return [
    h("div", { class: "claims" },
      h("div", {},
        h("h3", {}, "What is proven"),
        h("ul", {},
          h("li", {}, sentence(result.proven)),
          hasFile && h("li", {}, "Your file has that SHA-256, so it is that body."))),
      h("div", {},
        h("h3", {}, "What is not proven"),
        h("ul", {}, limits(result, hasFile).map((limit) => h("li", {}, limit))))),
    facts({
      "Crawler": member({ key: result.crawler, name: result.crawler_name }),
      "Committed": `${moment(result.committed_at)}, in block ${number(result.height)}`,
      "First committed": earliest && [
        `${moment(earliest.committed_at)}, in block ${number(earliest.height)} of `,
        identifier(earliest.chain),
        earliest.self_attested && ", self-attested",
        !earliest.trusted && ", which is not a chain that was checked",
      ],
      "Signed by": h("ul", { class: "bare" }, result.validators.map(signer)),
      "Revoked since": revoked.length > 0 && h("ul", { class: "bare" }, revoked),
      "Also seen by": witnesses(result),
      "Chain": result.chain
        ? identifier(result.chain)
        : h("ul", { class: "bare" }, result.chains.map((it) => h("li", {}, identifier(it.chain)))),
    }),
    h("details", {}, h("summary", {}, "What these words mean"), facts(GLOSSARY)),
  ];
}
