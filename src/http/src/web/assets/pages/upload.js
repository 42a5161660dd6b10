// Adds WARC, ARC and WACZ files to the archive, each as a crawl of its own.

import { ask, put } from "../api.js";
import { choose, dropZone } from "../chooser.js";
import { announce, fill, h, literal } from "../dom.js";
import { counted, identifier, number, sentence, size } from "../format.js";
import { paths } from "../paths.js";
import { failedResult, resultSection, summary } from "../results.js";
import { account, askForAccount, byWayOfReplay, hasRole, showAccount, signIn, uploadKey } from "../session.js";
import { action, actions, facts, failure, field, heading, notice, region } from "../widgets.js";

const NAME_RULE = "A collection's name starts with a letter or a digit, and may also have dots, hyphens and underscores.";
const NOT_AN_ARCHIVE = "Nothing of it was stored. It is not a WARC, ARC or WACZ file, or no record in it can be read.";
const MEANINGS = {
  "unusable-input": NOT_AN_ARCHIVE,
  "invalid-data": NOT_AN_ARCHIVE,
  "invalid-http-request": `The name of the collection or of the file cannot be used. ${NAME_RULE}`,
  "invalid-state-name": `The collection cannot have that name. ${NAME_RULE}`,
  "token-required": "Your sign-in has ended, so it was not stored. Enter the token, and upload it again.",
  "not-allowed": "Your token does not let you add to that collection. Name one of yours, or ask an admin.",
  "name-taken": "That collection was renamed. Enter its new name.",
  "chain-request-refused": "The archive's ledger takes no new crawls from it now.",
};

/** @param {string[]} warnings They are the node's own words, and may name its commands. */
function warningList(warnings) {
  return h("section", { "aria-label": "Warnings" },
    h("details", {},
      h("summary", {}, `${counted(warnings.length, "warning")} from the server`),
      h("ul", {}, warnings.map((warning) => h("li", {}, sentence(warning))))));
}

/**
 * @param {File} file
 * @param {any} stored
 * @param {string?} collection
 * @returns {import("../results.js").Result & {isStored: true}}
 */
function receipt(file, stored, collection) {
  const captures = counted(stored.captures, "capture");
  const commit = stored.committed
    ? `The ledger records this in block ${number(stored.height)}.`
    : "The validators have not yet committed this. There is no proof until they do.";
  return {
    file,
    isStored: true,
    tone: stored.committed && !stored.damaged ? "good" : "caution",
    title: stored.damaged ? `The file is damaged. Stored what could be read: ${captures}` : `Stored ${captures}`,
    paragraphs: [commit],
    notes: [
      stored.warnings.length > 0 && warningList(stored.warnings),
      actions(action(byWayOfReplay(paths.collection(collection ?? stored.root)), "See what it holds")),
    ],
    details: facts({
      "Crawl": identifier(stored.root),
      "New to the archive": size(stored.added_bytes),
      "Already held": size(stored.duplicate_bytes),
    }),
  };
}

/**
 * @param {File} file
 * @param {{collection: string?, control: AbortController}} options
 * @param {HTMLElement} status Where the progress is shown.
 */
async function send(file, { collection, control }, status) {
  const bar = h("progress", { max: file.size || 1, value: 0, "aria-label": "Upload" });
  const words = h("span", {}, "Starting…");
  const cancel = h("button", { type: "button", onclick: () => control.abort() }, "Cancel");
  const onSent = (bytes) => {
    bar.value = bytes;
    fill(words, `Sent ${size(bytes)} of ${size(file.size)}`);
    if (bytes < file.size) return;
    // The node finishes a put whose body has come, so there is nothing left to cancel.
    cancel.remove();
    bar.removeAttribute("value");
    announce(fill(words, "Sent. Storing it, and waiting for the ledger…").textContent);
  };
  const askFirst = (event) => event.preventDefault();
  fill(status, h("p", {}, literal(file.name)), bar, actions(words, cancel)).focus();
  addEventListener("beforeunload", askFirst);
  try {
    // A request for a file that cannot be read would fail as if the archive were out of reach.
    await file.slice(0, 1).arrayBuffer();
    control.signal.throwIfAborted();
    return receipt(file, await put(file, { collection, key: uploadKey(), signal: control.signal, onSent }), collection);
  } catch (error) {
    if (control.signal.aborted) return { file, tone: "plain", title: "The upload was cancelled", paragraphs: [] };
    return { ...failedResult(file, error, MEANINGS), needsToken: error.status === 401 };
  } finally {
    removeEventListener("beforeunload", askFirst);
  }
}

/**
 * Why a token does not let its holder upload, if it does not.
 * @param {string} token
 */
async function refusalOf(token) {
  try {
    if (hasRole(await signIn(token), "depositor")) return null;
    return notice("bad", "That is a reader's token", "Nothing was stored. Only the owner, depositors and curators can upload.");
  } catch (error) {
    if (error.status !== 401) return failure(error);
    return notice("bad", "The token was not accepted", "Nothing was stored. Check the token, and try again.");
  }
}

/** Asked first, since a refusal that comes while a large file is being sent looks like a broken connection. */
async function endOfSession() {
  const signedIn = await askForAccount();
  showAccount(signedIn);
  return !hasRole(signedIn, "depositor") && notice("bad", "Your sign-in has ended", "Nothing was stored. Enter the token, and upload again.");
}

/** @param {boolean} isSignedIn Whether the owner's session can upload. */
function form(isSignedIn) {
  const file = h("input", { type: "file", name: "file", required: true, multiple: true });
  const collection = h("input", { name: "collection", list: "collections", autocomplete: "off" });
  const token = h("input", { type: "password", name: "token", autocomplete: "current-password", required: true });
  const tokenField = field("Token", token, "The owner's token, or a depositor's. Uploading signs you in with it.");
  const known = h("datalist", { id: "collections" });
  const suggest = ({ collections }) => fill(known, collections.map((value) => h("option", { value })));
  // The form works without suggestions.
  ask("stats").then(suggest, () => {});

  /** Files from several folders take several drops. Those that were sent make way for the next. */
  let wasSent = false;
  file.addEventListener("change", () => (wasSent = false));
  const add = (dropped) => {
    const isDroppedAgain = (one) => dropped.some((other) => ["name", "size", "lastModified"].every((it) => one[it] === other[it]));
    choose(file, [...(wasSent ? [] : [...file.files].filter((it) => !isDroppedAgain(it))), ...dropped]);
    wasSent = false;
  };

  const status = h("div", { class: "outcome", tabindex: -1 });
  const names = h("div", { class: "pair" },
    field("Collection (optional)", collection, "A new or an existing name, without spaces."),
    !isSignedIn && tokenField);
  const controls = h("fieldset", { class: "stacked" },
    dropZone("Drop crawls here", (dropped) => controls.disabled || add(dropped),
      field("Files", file, "WARC, ARC or WACZ, compressed or not, of any size. Each becomes a crawl.")),
    names,
    known,
    actions(h("button", { class: "primary" }, "Upload")));
  const sendAll = async () => {
    const options = { collection: collection.value.trim() || null, control: new AbortController() };
    const results = [];
    for (const each of [...file.files]) results.push(await send(each, options, status));
    wasSent = true;
    if (results.some((it) => it.needsToken)) names.append(tokenField);
    const tally = `Stored ${number(results.filter((it) => it.isStored).length)} of ${counted(results.length, "file")}`;
    const hasMany = results.length > 1;
    return [hasMany && summary(results, tally), results.map((it) => resultSection(it, hasMany))];
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    controls.disabled = true;
    fill(status);
    const refusal = await (token.isConnected ? refusalOf(token.value) : endOfSession());
    token.value = "";
    if (refusal) names.append(tokenField);
    else tokenField.remove();
    fill(status, refusal || (await sendAll())).focus();
    announce(status.querySelector("strong").textContent);
    controls.disabled = false;
  };
  return [h("form", { method: "post", onsubmit }, controls), status];
}

export function render() {
  const lead = "Its captures are stored and entered in the ledger. Anyone can read them, unless the collection is closed.";
  return [
    heading("Upload a crawl", { lead }),
    region(async () => form(Boolean(hasRole(await account, "depositor") && uploadKey()))),
  ];
}
