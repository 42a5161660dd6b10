// One capture: what it is, its proof, and its headers.

import { address, ask, askIfHere, verify } from "../api.js";
import { fill, h, literal, prose } from "../dom.js";
import { identifier, moment, shortIdentifier, size, statusInWords } from "../format.js";
import { provenance } from "../managing/provenance.js";
import { paged } from "../paging.js";
import { paths } from "../paths.js";
import { explanation, standingNotice } from "../proof.js";
import { action, actions, aside, empty, facts, heading, link, notice, region, section, table } from "../widgets.js";

const MAX_TITLE_LENGTH = 300;

/**
 * A pinned crawl may be committed on a chain other than this node's.
 * @param {{cid: string, url: string}} capture
 * @param {string?} tried
 */
async function otherChain({ cid, url }, tried) {
  const { captures } = await ask("history", { url }).catch(() => ({ captures: [] }));
  const chain = captures.find((it) => it.cid === cid && it.chain && !it.trusted)?.chain;
  return chain && chain !== tried && notice("caution", "Not proven on this chain",
    ["It is committed on another, whose id is ", identifier(chain), "."],
    link(paths.capture(cid, chain), "Check it against that chain"));
}

/**
 * @param {any} capture
 * @param {string?} chain
 */
async function proof(capture, chain) {
  const result = await verify(["verify", capture.cid], { chain });
  if (!result.verified) return (await otherChain(capture, chain)) || standingNotice(result);
  return [
    chain && notice("caution", "Checked against the chain that this page's address names",
      "Anyone can start a chain. Rely on this only if you know its id from a source that you trust."),
    standingNotice(result),
    explanation(result),
    actions(
      action(address(["proof", capture.cid], { chain }), "Download the proof", { primary: true }),
      result.body_sha256 && action(address(["get", capture.cid], { committed: true }), "Download the content")),
    aside("With these two files and the chain's id, anyone can ", link("/verify", "verify the page"),
      ", even if this archive is gone."),
  ];
}

/** @param {any} capture */
function record(capture) {
  const { original } = capture;
  const repeat = original
    ? ["The crawler found it unchanged from ", link(paths.capture(original), shortIdentifier(original))]
    : "The crawler found it unchanged from an earlier capture, which is not held here";
  return facts({
    "Address": literal(capture.url),
    "Captured": `${moment(capture.time)}, says the crawler`,
    "Request": capture.method && capture.method !== "GET" && literal(capture.method),
    "Answer": statusInWords(capture.status),
    "Type": capture.media_type && literal(capture.media_type),
    "Language": capture.language && literal(capture.language),
    "Size": capture.size != null && [size(capture.size), capture.truncated && ", cut short when captured"],
    "Revisit": capture.revisit && repeat,
    "SHA-256": capture.body_sha256 && identifier(capture.body_sha256),
    "Identifier (CID)": identifier(capture.cid),
  });
}

/** @param {[string, string][]} headers */
function headerList(headers) {
  if (!headers.length) return empty("No headers were recorded.");
  const columns = [
    { title: "Name", cell: ([name]) => h("code", {}, literal(name)) },
    { title: "Value", cell: ([, value]) => h("code", {}, literal(value)) },
  ];
  return h("div", { class: "headers" }, paged("headers", headers, (rows) => table(columns, rows)));
}

/**
 * @param {URLSearchParams} query
 * @param {string} cid
 */
export function render(query, cid) {
  const title = h("div", {}, heading("Capture"));
  const content = async () => {
    const capture = await askIfHere(["captures", cid]);
    if (!capture) {
      return notice("plain", "This capture is not held here",
        "If the ledger knows it, a peer may have a copy.",
        link(paths.read(cid), "Fetch it from peers and read it"));
    }
    const url = literal(capture.url, MAX_TITLE_LENGTH);
    const name = capture.title?.slice(0, MAX_TITLE_LENGTH);
    const kind = `Capture of ${moment(capture.time)}`;
    fill(title, name ? heading(prose(name), { kind, lead: url }) : heading(url, { kind }));
    return [
      actions(
        action(paths.read(capture.cid), "Read the page", { primary: true }),
        action(paths.timeline(capture.url), "All captures"),
        action(address(["export", capture.cid], { format: "warc" }), "Save as a WARC")),
      section("Proof", region(() => proof(capture, query.get("chain")), "Checking…")),
      section("The record", record(capture)),
      section("Where it came from", region(() => provenance(capture.cid))),
      section("Headers from the site", headerList(capture.headers)),
    ];
  };
  return [title, region(content)];
}
