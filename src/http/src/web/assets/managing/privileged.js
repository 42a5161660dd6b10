// Saving a withheld page or its proof, for a reason that is recorded.

import { h } from "../dom.js";
import { send } from "./calls.js";
import { choiceField, done, form, staffPage, textField } from "./forms.js";

/** @type {Record<string, {label: string, route: string, parameters: Record<string, unknown>}>} */
const PARTS = {
  content: { label: "Its content, as the proof covers it", route: "get", parameters: { committed: true } },
  proof: { label: "Its proof", route: "proof", parameters: {} },
  warc: { label: "Its records, as a WARC", route: "export", parameters: { format: "warc" } },
};

/**
 * Saves an answer under the name that the node gave it, and returns that name.
 * @param {Response} response
 */
async function save(response) {
  const name = /filename="([^"]*)"/.exec(response.headers.get("content-disposition") ?? "")?.[1] ?? "download";
  const href = URL.createObjectURL(await response.blob());
  /** @type {HTMLElement} */ (h("a", { href, download: name })).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return name;
}

/** @param {URLSearchParams} query */
export function render(query) {
  const lead = "Save a blocked, excluded or embargoed page without opening it to anyone else. Your name and reason are recorded.";
  /** @type {Record<string, string>} What was last asked for, since a page and its proof go together. */
  let asked = { target: query.get("target") ?? "" };
  return staffPage({ title: "Read withheld content", lead, role: "reader" }, async (act) => {
    /** @param {Record<string, string>} values */
    const read = (values) => act(async () => {
      const { route, parameters } = PARTS[(asked = values).part];
      const name = await save(await send("GET", [route, values.target], { ...parameters, at: values.at, privileged: values.reason }));
      return done("Saved, and recorded", [], name);
    });
    return form("Save", read,
      textField("Address or CID", { name: "target", value: asked.target, required: true }),
      textField("Date (optional)", { name: "at", value: asked.at, placeholder: "2024-03-31 14:05" }, "For an address, takes the nearest capture. Without it, the latest."),
      textField("Reason", { name: "reason", value: asked.reason, required: true, pattern: ".*\\S.*" }, "Such as the number of a court order."),
      choiceField("What to save", "part", Object.entries(PARTS).map(([value, it]) => [value, it.label]), asked.part));
  });
}
