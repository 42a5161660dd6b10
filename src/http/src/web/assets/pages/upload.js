// Adds a WARC, ARC or WACZ to the archive.

import { ask, put } from "../api.js";
import { choose, dropZone } from "../chooser.js";
import { announce, fill, h } from "../dom.js";
import { counted, identifier, number, sentence, size } from "../format.js";
import { recall, remember } from "../memory.js";
import { paths } from "../paths.js";
import { action, actions, facts, failure, field, heading, notice, paged, section } from "../widgets.js";

/**
 * @param {any} stored
 * @param {string?} collection
 */
function receipt(stored, collection) {
  const captures = counted(stored.captures, "capture");
  const commit = stored.committed
    ? `The ledger records this in block ${number(stored.height)}.`
    : "The validators have not yet committed this. There is no proof until they do.";
  const warnings = (page) => h("ul", {}, page.map((warning) => h("li", {}, sentence(warning))));
  return [
    stored.damaged
      ? notice("caution", `The file is damaged. Stored what could be read: ${captures}`, commit)
      : notice(stored.committed ? "good" : "caution", `Stored ${captures}`, commit),
    facts({
      "Crawl": identifier(stored.root),
      "New to the archive": size(stored.added_bytes),
      "Already held": size(stored.duplicate_bytes),
    }),
    actions(action(paths.collection(collection ?? stored.root), "See what it holds")),
    stored.warnings.length > 0 && section("Warnings", paged(stored.warnings, warnings)),
  ];
}

/** @param {Error & {status?: number}} error */
function refusal(error) {
  if (error.name === "AbortError") return notice("plain", "The upload was cancelled");
  if (error.status !== 401) return failure(error);
  return notice("bad", "The token was not accepted", "Nothing was stored. Check the token, and try again.");
}

/**
 * @param {File} file
 * @param {{collection: string?, token: string}} options
 * @param {HTMLElement} status Where the progress is shown.
 */
async function send(file, options, status) {
  const control = new AbortController();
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
  fill(status, bar, actions(words, cancel)).focus();
  addEventListener("beforeunload", askFirst);
  try {
    const stored = await put(file, { ...options, signal: control.signal, onSent });
    remember("token", options.token);
    return receipt(stored, options.collection);
  } catch (error) {
    return refusal(error);
  } finally {
    removeEventListener("beforeunload", askFirst);
  }
}

export function render() {
  const file = h("input", { type: "file", name: "file", required: true });
  const collection = h("input", { name: "collection", list: "collections", autocomplete: "off" });
  const token = h("input", { type: "password", name: "token", autocomplete: "off", required: true });
  token.value = recall("token") ?? "";
  const known = h("datalist", { id: "collections" });
  const suggest = ({ collections }) => fill(known, collections.map((value) => h("option", { value })));
  // The form works without suggestions.
  ask("stats").then(suggest, () => {});

  const status = h("div", { class: "outcome", tabindex: -1 });
  const controls = h("fieldset", { class: "stacked" },
    dropZone("Drop a crawl here", ([dropped]) => controls.disabled || choose(file, dropped),
      field("File", file, "A WARC, ARC or WACZ, compressed or not, of any size.")),
    h("div", { class: "pair" },
      field("Collection (optional)", collection, "A new or an existing name, without spaces."),
      field("Token", token, "The archive's keeper has it. It is forgotten when this tab closes.")),
    known,
    actions(h("button", { class: "primary" }, "Upload")));
  const onsubmit = async (event) => {
    event.preventDefault();
    // A header cannot hold other characters, and no token has them.
    const options = { collection: collection.value.trim() || null, token: encodeURI(token.value.trim()) };
    controls.disabled = true;
    fill(status, await send(file.files[0], options, status)).focus();
    announce(status.querySelector("strong").textContent);
    controls.disabled = false;
  };
  const lead = "Its captures are stored and entered in the ledger. Any visitor can then read them.";
  return [heading("Upload a crawl", { lead }), h("form", { method: "post", onsubmit }, controls), status];
}
