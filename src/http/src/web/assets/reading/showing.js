// One entry of the history on the screen: its frame, and what the bar may say of it.

import { ask, askIfHere } from "../api.js";
import { fill } from "../dom.js";
import { errorInWords } from "../errors.js";
import { withQuery } from "../paths.js";
import { region, setTitle } from "../widgets.js";
import * as words from "./bar.js";
import { asFragment, asLink, asVariant, keepPlace, newEntry, pathOf, placeOf } from "./entries.js";
import { Frame } from "./frame.js";

/** @typedef {import("./entries.js").Entry} Entry */

/**
 * @typedef {object} View
 * @property {Record<"bar" | "notes" | "report" | "languages" | "stage", Element>} parts
 * @property {import("./fit.js").Fit} fit
 * @property {(isByReader?: boolean) => boolean} mayMove
 * @property {(entry: Entry, how: "push" | "replace", isByLink: boolean) => void} go
 */

export class Showing {
  /** @type {Frame | null} */
  frame = null;
  /** @type {any} */
  #capture = null;
  /** Made once, since it asks for the proof. @type {import("../dom.js").Content} */
  #description = null;
  /** @type {"unsure" | "shown" | "lost"} */
  #presence = "unsure";
  /** What the page has reported of its changes and its frames. @type {Record<string, any>} */
  #reported = {};
  /** What was last put into the bar, which a screen reader would otherwise hear again. */
  #said = "";
  /** For each of the page's own steps within this document, the id of its entry. @type {Map<number, string>} */
  #steps = new Map();
  #isClosed = false;
  #view;
  #entry;
  #isByLink;

  /** @param {View} view @param {Entry} entry @param {boolean} isByLink Not so for Back, or a reload. */
  constructor(view, entry, isByLink) {
    this.#view = view;
    this.#entry = entry;
    this.#isByLink = isByLink;
    Object.values(view.parts).forEach((part) => fill(part));
    view.fit.set(placeOf(entry.id)?.width ?? 0);
    fill(view.parts.stage, region(() => this.#load(), ""));
  }

  close() {
    this.#isClosed = true;
    this.frame?.close();
  }

  /** @param {Entry} entry @returns {boolean} Whether it is a step within this document, which is then taken. */
  returnTo(entry) {
    const [step] = [...this.#steps].findLast(([, id]) => id === entry.id) ?? [];
    if (step === undefined || this.#presence !== "shown") return false;
    this.#entry = entry;
    this.frame?.tell({ type: "return", step });
    this.#restorePlace();
    return true;
  }

  async #load() {
    const { cid, link, variant, fragment } = this.#entry;
    this.#say(words.waiting("Opening…"), true);
    try {
      this.#capture = await askIfHere(["captures", cid]);
      const base = this.#capture?.replay.replace("/_warchain/capture/", "/_warchain/read/")
        ?? `${(await ask("site")).replay}/_warchain/read/${encodeURIComponent(cid)}`;
      if (this.#isClosed) return null;
      if (!this.#capture) this.#say(words.waiting("Asking peers for it…"), true);
      const source = withQuery(variant ? `${base}/${variant}` : base, { link }) + fragment;
      this.frame = new Frame(source, link ? null : this.#capture?.cid ?? cid, {
        presence: (presence) => this.#hearPresence(presence),
        moved: (claim, isFirst, isByReader) => this.#hearMove(claim, isFirst, isByReader),
        failed: (heading) => this.#hearFailure(heading),
        message: (type, message) => this.#hear(type, message),
      });
      return this.frame.element;
    } catch (error) {
      if (!this.#isClosed) this.#say(words.warning(errorInWords(error).title, "No capture is shown."));
      throw error;
    }
  }

  /** @param {import("../dom.js").Content} content @param {boolean} [isBusy] */
  #say(content, isBusy = false) {
    const { bar } = this.#view.parts;
    fill(bar, content).ariaBusy = isBusy ? "true" : null;
  }

  #describe() {
    const { notes, report, languages } = this.#view.parts;
    const { address: claimed, isReplaced, isEdited, isStopped, unfollowed, frames } = this.#reported;
    const isNamed = this.#presence === "shown" && !claimed && !isReplaced;
    const state = JSON.stringify([this.#presence, claimed, isNamed, Boolean(this.#description)]);
    fill(notes,
      isStopped && words.stoppedNote(),
      unfollowed && words.unfollowedNote(String(unfollowed)),
      isNamed && [isEdited && words.editedNote(), words.framesNote(this.#entry, frames)]);
    if (state === this.#said) return;
    this.#said = state;
    for (const part of [report, languages]) part.toggleAttribute("hidden", !isNamed);
    if (this.#presence === "lost") {
      this.#say(words.disowning(this.#entry, "The frame has a document that this page did not put there."));
    } else if (this.#presence === "unsure" || !this.#description) {
      this.#say(words.waiting("Opening…"), true);
    } else if (!isNamed) {
      const why = `The page's scripts have changed its ${claimed ? "address" : "content"}.`;
      this.#say(words.disowning(this.#entry, why, claimed));
    } else {
      if (this.#capture) setTitle(words.titleOf(this.#capture));
      this.#say(this.#description);
    }
  }

  /** @param {"unsure" | "shown" | "lost"} presence */
  #hearPresence(presence) {
    this.#presence = presence;
    if (presence === "shown" && this.#steps.size === 0) this.#arrive();
    this.#describe();
  }

  async #arrive() {
    this.#steps.set(0, this.#entry.id);
    this.#keep(this.#entry);
    this.#restorePlace();
    // Keys scroll only the frame that has the focus.
    if (!document.activeElement?.closest("a, button")) this.frame?.element.focus();
    // The frame has fetched from peers what was not held.
    this.#capture ??= await askIfHere(["captures", this.#entry.cid]).catch(() => null);
    if (this.#isClosed) return;
    this.#description = this.#capture
      ? words.description(this.#capture)
      : words.warning("Not proven", "This capture is not held here.");
    this.#describe();
  }

  /** @param {Entry} entry */
  #keep(entry) {
    this.#entry = entry;
    // Browsers limit how often a page may do this, and some archived pages do it at every scroll.
    const isKept = history.state?.id === entry.id && location.href === new URL(pathOf(entry), location.href).href;
    if (!isKept) history.replaceState(entry, "", pathOf(entry));
  }

  #restorePlace() {
    const place = placeOf(this.#entry.id);
    if (place) this.frame?.tell({ type: "restore", ...place });
  }

  /** @param {string} heading */
  #hearFailure(heading) {
    this.#keep(this.#entry);
    // Only where a link is followed can no archived script have written the heading.
    this.#say(this.#entry.link
      ? words.failedLink(this.#entry, heading)
      : words.warning("This capture cannot be shown", "The page below says why."));
  }

  /** @param {any} claim @param {boolean} isFirst @param {boolean} isByReader */
  #hearMove(claim, isFirst, isByReader) {
    const fragment = asFragment(claim.fragment) || (isFirst ? this.#entry.fragment : "");
    const next = { ...this.#entry, cid: claim.cid, link: null, variant: asVariant(claim.variant), fragment };
    if (isFirst && this.#entry.link) {
      this.#view.go(next, "replace", this.#isByLink);
    } else if (this.#view.mayMove()) {
      this.#view.go(isFirst ? next : newEntry(next), isByReader ? "push" : "replace", isFirst && this.#isByLink);
    } else {
      this.frame?.close();
      this.#say(words.warning("These pages keep sending the reader on", "No capture is shown."));
    }
  }

  /** @param {any} message */
  #follow({ url, variant, how, isByReader }) {
    const to = asLink(url);
    if (!to) {
      if (isByReader) this.#reported.unfollowed = url;
      return this.#describe();
    }
    if (!this.#view.mayMove(isByReader)) {
      this.#reported.isStopped = true;
      return this.#describe();
    }
    const next = newEntry({ cid: this.#entry.cid, variant: asVariant(variant), ...to });
    if (how === "tab") open(pathOf(next), "_blank", "noopener");
    else this.#view.go(next, how === "push" ? "push" : "replace", true);
  }

  /** @param {any} message */
  #step({ step, link, fragment, isByReader }) {
    let entry = { ...this.#entry, link: asLink(link)?.link ?? null, fragment: asFragment(fragment) };
    // A step that the page takes by itself would be taken again after each Back, and so trap the reader.
    if (!this.#steps.has(step) && isByReader && this.#view.mayMove()) {
      entry = newEntry(entry);
      history.pushState(entry, "", pathOf(entry));
    }
    this.#steps.set(step, entry.id);
    this.#keep(entry);
  }

  /** @param {string} type @param {any} message */
  #hear(type, message) {
    const { parts, fit, mayMove } = this.#view;
    switch (type) {
      case "caveats":
        return fill(parts.report, words.caveats(message));
      case "languages":
        return fill(parts.languages, words.languageLinks(message.languages));
      case "changes":
      case "frames":
        Object.assign(this.#reported, message);
        return this.#describe();
      case "follow":
        return this.#follow(message);
      case "step":
        return this.#step(message);
      case "go":
        return mayMove() && history.go(Number(message.delta));
      case "width":
        return fit.hear(message);
      case "scrolled": {
        const [id, left, top] = [this.#steps.get(message.step), Number(message.left), Number(message.top)];
        return id && keepPlace(id, { left, top, width: fit.width });
      }
      case "file":
        // As on the live web, a link to a file saves it.
        if (this.#isByLink) words.downloadLink(this.#entry.cid).click();
        this.#isByLink = false;
    }
  }
}
