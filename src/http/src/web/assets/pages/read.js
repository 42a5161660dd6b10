// An archived page in a frame of another origin, under a bar that its scripts cannot touch.
//
// Whatever the frame says may be forged. So the bar only describes a capture that this page put into the
// frame itself: word of another capture leads to that one's own page, and any other move voids the bar.

import { ask, askIfHere, verify } from "../api.js";
import { fill, h, literal } from "../dom.js";
import { counted, moment } from "../format.js";
import { recall, remember } from "../memory.js";
import { isCid, paths } from "../paths.js";
import { standing } from "../proof.js";
import { link, region, setTitle, sign } from "../widgets.js";

const SANDBOX = "allow-scripts allow-same-origin allow-forms";
/** A message may arrive just after its page's load event. */
const GRACE_MILLISECONDS = 500;
/** Pages that name each other in a ring must not keep the reader from the bar. */
const MAX_HOPS = 8;
const HOP_WINDOW_MILLISECONDS = 10_000;
const MAX_LANGUAGES = 128;

const CAVEATS = {
  missing: "not in the archive",
  far_off: "from a distant time",
  other_variant: "in another language or form",
};

function mayHop() {
  const recent = (recall("hops") ?? []).filter((time) => Date.now() - time < HOP_WINDOW_MILLISECONDS);
  remember("hops", [...recent, Date.now()].slice(-MAX_HOPS));
  return recent.length < MAX_HOPS;
}

/** @param {any} capture */
function isPage({ media_type: type, status }) {
  return /html/.test(type ?? "") || (status >= 300 && status < 400 && status !== 304);
}

/** @param {Record<string, unknown>} report */
function caveats(report) {
  const found = Object.entries(CAVEATS)
    .filter(([name]) => Number.isSafeInteger(report[name]) && report[name] > 0)
    .map(([name, words]) => `${counted(report[name], "part")} ${words}`);
  return [
    report.is_other_variant === true && "This page was not archived in the language that you were reading. ",
    found.length > 0 && `The page itself reports ${found.join(", ")}.`,
  ];
}

/** @param {unknown} listed The page's own word, of which only CIDs and language tags are used. */
function languageLinks(listed) {
  const isSound = (it) => isCid(it?.cid) && /^[a-z]{2,3}(-[a-z0-9]{1,8}){0,3}$/.test(it.language);
  const sound = Array.isArray(listed) ? listed.slice(0, MAX_LANGUAGES).filter(isSound) : [];
  const choice = ({ cid, language, shown }) =>
    [" ", shown ? h("strong", {}, language) : link(paths.read(cid, `~${language}`), language)];
  return sound.length > 1 && ["Languages:", sound.map(choice)];
}

/** @param {unknown} text */
function asVariant(text) {
  return typeof text === "string" && /^(~[\w-]{1,40}){1,40}$/.test(text) ? text : null;
}

/** @param {any} capture */
function description(capture) {
  setTitle(`${capture.title || capture.url}, ${moment(capture.time)}`);
  const status = async () => {
    const { tone, title } = standing(await verify(["verify", capture.cid]));
    return h("a", { class: "standing", href: paths.capture(capture.cid) }, sign(tone), title);
  };
  const isShown = isPage(capture) || /^(text|image|audio|video)\/|json|xml/.test(capture.media_type ?? "");
  return [
    h("div", { class: "subject" },
      h("h1", {}, `Archived on ${moment(capture.time)} UTC`),
      h("p", {}, literal(capture.url, 500))),
    region(status, "Checking the proof…"),
    link(paths.timeline(capture.url), "All captures"),
    capture.media_type === "application/pdf" && link(capture.replay, "Open the PDF"),
    !isShown && link(paths.capture(capture.cid), "Download it, if nothing shows"),
  ];
}

/**
 * @param {string} title
 * @param {import("../dom.js").Content} detail
 */
function warning(title, detail) {
  return [sign("caution"), h("div", { class: "subject" }, h("h1", {}, title), h("p", {}, detail))];
}

/**
 * @param {string} cid
 * @param {string?} variant The one that the reader was in, to which the page's links lead back.
 * @param {Record<"bar" | "report" | "languages", HTMLElement>} places
 */
async function framed(cid, variant, { bar, report, languages }) {
  let capture = await askIfHere(["captures", cid]);
  const byCid = `/_warchain/capture/${encodeURIComponent(cid)}`;
  const source = (capture?.replay ?? (await ask("site")).replay + byCid) + (variant ? `/${variant}` : "");
  const frame = h("iframe", { title: "The archived page", sandbox: SANDBOX, src: source });
  let [loads, isAnnounced, isVoid] = [0, false, false];

  const voidBar = () => {
    isVoid = true;
    fill(report);
    fill(languages);
    fill(bar, warning("This bar no longer describes what is shown",
      link(paths.read(cid), "Return to the capture")));
  };
  const describeFetched = async () => {
    capture = await askIfHere(["captures", cid]).catch(() => null);
    if (isVoid) return;
    fill(bar, capture ? description(capture) : warning("Not proven", "This capture is not held here."));
  };
  frame.addEventListener("load", async () => {
    loads += 1;
    if (loads > 1) return voidBar();
    if (!capture) await describeFetched();
    if (capture && isPage(capture)) setTimeout(() => isAnnounced || voidBar(), GRACE_MILLISECONDS);
  });
  addEventListener("message", ({ source: sender, data }) => {
    // This page's policy keeps the frame on the replay origins.
    if (sender !== frame.contentWindow) return;
    if (data?.warchain === "caveats" && !isVoid) fill(report, caveats(data));
    if (data?.warchain === "languages" && !isVoid) fill(languages, languageLinks(data.languages));
    if (data?.warchain !== "showing" || !isCid(data.cid)) return;
    if (data.cid === (capture?.cid ?? cid)) {
      isAnnounced = true;
      return;
    }
    voidBar();
    // The frame's own move has made the history entry. A second one would trap the Back button.
    if (mayHop()) location.replace(paths.read(data.cid, asVariant(data.variant)));
  });

  fill(bar, capture ? description(capture) : h("p", { class: "waiting" }, "Asking peers for it…"));
  return frame;
}

/**
 * @param {URLSearchParams} query
 * @param {string} cid
 */
export function render(query, cid) {
  // A page that comes back from the browser's cache may have its frame elsewhere.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  const bar = h("div", { class: "described", "aria-live": "polite" });
  const report = h("p", { class: "report", role: "status" });
  const languages = h("p", { class: "report languages" });
  const home = h("a", { href: "/" },
    h("img", { src: "/assets/icon.svg", alt: "warchain: collections", width: 32, height: 32 }));
  return [
    h("div", { class: "reading-bar" }, home, bar),
    report,
    languages,
    region(() => framed(cid, asVariant(query.get("in")), { bar, report, languages })),
  ];
}
