// Changing a collection, and saying what follows from that.

import { h } from "../dom.js";
import { counted, member, moment, sentence, shortIdentifier, size } from "../format.js";
import { facts } from "../widgets.js";
import { call } from "./calls.js";
import { done } from "./forms.js";

const MAX_NAMED = 10;

/** @type {Record<string, string>} */
export const CHANGES = {
  put: "A crawl was put",
  add: "Crawls or files were added",
  remove: "Crawls or files were taken out",
  rename: "It was renamed",
  describe: "Its description was changed",
  delete: "It was deleted",
  undo: "A change was undone",
};

/**
 * What a change frees, what stays, and who lets go.
 * @param {any} change
 */
export function effects({ freed_files: files, freed_bytes: bytes, stays, partners, undo_until: until }) {
  /** @param {any} it */
  const staying = (it) => h("p", {}, shortIdentifier(it.cid), " ", sentence(it.reason));
  const more = stays.length > MAX_NAMED && `And ${stays.length - MAX_NAMED} more.`;
  return until && facts({
    "Frees": files ? `${counted(files, "file")} of ${size(bytes)} before compression` : "Nothing",
    "Stays": stays.length > 0 && [stays.slice(0, MAX_NAMED).map(staying), more],
    "Partners that let go": partners.length > 0 && partners.map((/** @type {any} */ it) => h("p", {}, member(it))),
    "Kept until": `${moment(until)}. Until then it can be brought back.`,
  });
}

/**
 * @param {string} method
 * @param {string[]} path The collection's name, and what follows it in the route.
 * @param {Record<string, unknown>} [parameters]
 * @param {unknown} [body]
 */
export async function changeCollection(method, path, parameters, body) {
  const change = await call(method, ["collections", ...path], parameters, body);
  const title = change.undoes ? `Undone: ${CHANGES[change.undoes].toLowerCase()}` : CHANGES[change.change] ?? "Nothing changed";
  return { change, said: [done(title, change.warnings), effects(change)] };
}
