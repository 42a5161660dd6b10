// What the reading view's bar says. Of the page's own reports, only numbers, CIDs and plain text are used.

import { address, verify } from "../api.js";
import { h, literal } from "../dom.js";
import { counted, moment, statusInWords } from "../format.js";
import { isCid, paths } from "../paths.js";
import { standing } from "../proof.js";
import { link, region, setTitle, sign } from "../widgets.js";
import { asLink, pathOf } from "./entries.js";

/** @typedef {import("../dom.js").Content} Content */

const MAX_LANGUAGES = 128;
const MAX_FRAMES = 12;
const MAX_URL_LENGTH = 500;

const CAVEATS = {
  missing: "not in the archive",
  far_off: "from a distant time",
  other_variant: "in another language or form",
};

/** @param {string} title @param {Content} detail */
function subject(title, detail) {
  return h("div", { class: "subject" }, h("h1", {}, title), h("p", {}, detail));
}

/** @param {any} capture @returns {string} */
export function titleOf(capture) {
  return `${capture.title || capture.url}, ${moment(capture.time)}`;
}

/** @param {string} cid */
export function downloadLink(cid) {
  return /** @type {HTMLElement} */ (h("a", { href: address(["get", cid]), download: true }, "Download"));
}

/** @param {any} capture @returns {Content} */
export function description(capture) {
  const status = async () => {
    const { tone, title } = standing(await verify(["verify", capture.cid]));
    return h("a", { class: "standing", href: paths.capture(capture.cid) }, sign(tone), title);
  };
  const isFile = !/html/.test(capture.media_type ?? "") && capture.size > 0;
  return [
    subject(`Archived on ${moment(capture.time)} UTC`, literal(capture.url, MAX_URL_LENGTH)),
    capture.status >= 300 && h("span", {}, `The site answered ${statusInWords(capture.status)}`),
    region(status, "Checking the proof…"),
    link(paths.timeline(capture.url), "All captures"),
    capture.media_type === "application/pdf" && link(capture.replay, "Open the PDF"),
    isFile && downloadLink(capture.cid),
  ];
}

/** @param {string} text @returns {Content} */
export function waiting(text) {
  setTitle(text);
  return h("p", { class: "waiting" }, text);
}

/**
 * Says that no capture is named. The tab's title must not name one either.
 * @param {string} title @param {Content} detail @param {...Content} links
 * @returns {Content}
 */
export function warning(title, detail, ...links) {
  setTitle(title);
  return [sign("caution"), subject(title, detail), links];
}

/** @param {import("./entries.js").Entry} entry */
function returnLink(entry) {
  return link(pathOf({ ...entry, link: null, fragment: "" }), "Return to the capture");
}

/** @param {import("./entries.js").Entry} entry @param {string} heading @returns {Content} */
export function failedLink(entry, heading) {
  const url = entry.link ?? "";
  return warning(heading, literal(url, MAX_URL_LENGTH), link(paths.search(url), "Search for it"), returnLink(entry));
}

/**
 * @param {import("./entries.js").Entry} entry
 * @param {string} why
 * @param {unknown} [claimed] The address that the page now gives as its own.
 * @returns {Content}
 */
export function disowning(entry, why, claimed) {
  const to = asLink(claimed);
  const isOtherPage = to && !/^#[!/]/.test(to.fragment);
  return warning("This bar no longer describes what is shown",
    [why, to && [" It now claims to be ", literal(String(claimed), MAX_URL_LENGTH)]],
    isOtherPage && link(pathOf({ ...entry, ...to }), "Open the capture of that address"),
    returnLink(entry));
}

/** @returns {Content} */
export function editedNote() {
  return h("p", { class: "note" }, "Scripts have changed this page's text. The proof does not cover their changes.");
}

/** @returns {Content} */
export function stoppedNote() {
  return h("p", { class: "note" }, "These pages keep sending the reader on, and have been stopped here.");
}

/** @param {string} url @returns {Content} */
export function unfollowedNote(url) {
  return h("p", { class: "note", role: "status" },
    "That link leads to no web page, so it was not followed: ", literal(url, MAX_URL_LENGTH));
}

/** @param {import("./entries.js").Entry} entry @param {unknown} listed @returns {Content} */
export function framesNote(entry, listed) {
  const item = (/** @type {any} */ frame) => {
    const to = asLink(frame?.url);
    if (!to) return [];
    const path = isCid(frame.cid) ? paths.read(frame.cid) : pathOf({ ...entry, ...to });
    const when = typeof frame.captured === "string" && `, of ${moment(frame.captured)}`;
    return [link(path, h("span", {}, literal(frame.url, MAX_URL_LENGTH), when))];
  };
  const items = Array.isArray(listed) ? listed.slice(0, MAX_FRAMES).flatMap(item) : [];
  const words = "The proof does not cover this page's frames. It reports that they show:";
  return items.length > 0 && h("div", { class: "note" }, h("p", {}, words), items);
}

/** @param {Record<string, any>} report @returns {Content} */
export function caveats(report) {
  const found = Object.entries(CAVEATS)
    .filter(([name]) => Number.isSafeInteger(report[name]) && report[name] > 0)
    .map(([name, words]) => `${counted(report[name], "part")} ${words}`);
  return [
    report.is_other_variant === true && "This page was not archived in the language that you were reading. ",
    found.length > 0 && `The page itself reports ${found.join(", ")}.`,
  ];
}

/** @param {unknown} listed @returns {Content} */
export function languageLinks(listed) {
  const isSound = (/** @type {any} */ it) => isCid(it?.cid) && /^[a-z]{2,3}(-[a-z0-9]{1,8}){0,3}$/.test(it.language);
  const sound = Array.isArray(listed) ? listed.slice(0, MAX_LANGUAGES).filter(isSound) : [];
  const choice = (/** @type {any} */ { cid, language, shown }) =>
    [" ", shown ? h("strong", {}, language) : link(paths.read(cid, `~${language}`), language)];
  return sound.length > 1 && ["Languages:", sound.map(choice)];
}
