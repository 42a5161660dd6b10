// Noticing that the page no longer shows what was captured, which the reading view then says.

/** With fewer letters and no heading, a page is only the shell that its scripts fill. */
const MAX_SHELL_LETTERS = 200;
const MIN_CHECK_PAUSE_MILLISECONDS = 100;
/** A page that changes all the time spends at most one part in this many on being checked. */
const CHECK_PAUSE_FACTOR = 20;

/** @typedef {{words: Map<string, number>, letters: number, heading: string}} PageText */

const firstAddress = location.href;
/** @type {PageText | undefined} */
let loadedText;
let wasFilled = false;
/** After Back, a page has its first address again, but may still have another page's text. */
let wasElsewhere = false;

/** @returns {PageText} */
function readText() {
  const walker = document.createTreeWalker(document.body ?? document, NodeFilter.SHOW_TEXT);
  let text = "";
  for (let node; (node = walker.nextNode()); ) {
    if (!["script", "style", "noscript"].includes(node.parentElement?.localName ?? "")) text += node.nodeValue;
  }
  const words = new Map();
  for (const word of text.match(/\S+/g) ?? []) words.set(word, (words.get(word) ?? 0) + 1);
  const heading = document.querySelector("h1")?.textContent.trim() ?? "";
  return { words, letters: lettersOnlyIn(words, new Map()), heading };
}

/** @param {PageText["words"]} words @param {PageText["words"]} others @returns {number} */
function lettersOnlyIn(words, others) {
  let letters = 0;
  for (const [word, count] of words) letters += word.length * Math.max(0, count - (others.get(word) ?? 0));
  return letters;
}

/** Whether the address is another page's. One that has only lost parameters has just been tidied. */
function isElsewhere() {
  const [first, now] = [firstAddress, location.href].map(originalOf);
  const folder = (/** @type {URL} */ url) => url.origin + url.pathname.replace(/\/$/, "");
  const isAdded = (/** @type {string[]} */ [name, value]) => !first.searchParams.getAll(name).includes(value);
  return folder(first) !== folder(now) || [...now.searchParams].some(isAdded);
}

/** Whether the fragment is there for a script to read, and names no place in the page. */
function isFragmentForScript() {
  const name = location.hash.slice(1);
  return name !== "" && !document.querySelector(":target") && !document.getElementById(name);
}

function reportChanges() {
  const now = loadedText && readText();
  const isShell = loadedText && !loadedText.heading && loadedText.letters < MAX_SHELL_LETTERS;
  const compare = (/** @type {PageText | undefined} */ one, /** @type {PageText | undefined} */ other) =>
    one && other ? lettersOnlyIn(one.words, other.words) : 0;
  if (isShell && !hasReaderActed() && location.href === firstAddress) {
    wasFilled ||= compare(now, loadedText) > 0;
    loadedText = now;
  }
  const [lost, added] = [compare(loadedText, now), compare(now, loadedText)];
  const hasMoved = originalOf(location.href).search !== originalOf(firstAddress).search || isFragmentForScript();
  const isRouted = /^#(!\/?|\/)[^/]/.test(location.hash) && isFragmentForScript();
  wasElsewhere ||= isElsewhere() || isRouted;
  const isReplaced = ((hasMoved || wasElsewhere) && lost > 0)
    || lost > (loadedText?.letters ?? 0) / 2
    || Boolean(loadedText?.heading && now?.heading !== loadedText.heading && lost > 0);
  tellView({
    type: "changes",
    address: isElsewhere() || isRouted ? originalOf(location.href).href : null,
    isReplaced,
    isEdited: wasFilled || lost + added > 0,
  });
}

let [isCheckPaused, isCheckDue] = [false, false];

/** Reports the changes now, or at the end of the pause that follows each report. */
function checkChanges() {
  isCheckDue = isCheckPaused;
  if (isCheckPaused) return;
  const start = performance.now();
  reportChanges();
  isCheckPaused = true;
  setTimeout(() => {
    isCheckPaused = false;
    if (isCheckDue) checkChanges();
  }, Math.max(MIN_CHECK_PAUSE_MILLISECONDS, CHECK_PAUSE_FACTOR * (performance.now() - start)));
}

function watchChanges() {
  const begin = () => {
    if (loadedText) return;
    loadedText = readText();
    new MutationObserver(checkChanges).observe(document, { subtree: true, childList: true, characterData: true });
    if (location.hash) checkChanges();
  };
  addEventListener("load", begin);
  // One slow image delays the load event, but not the reader.
  addEventListener("click", () => document.readyState !== "loading" && begin(), true);
}

/** @type {WeakMap<Element, string>} */
const firstFrameAddresses = new WeakMap();

/** Lists a frameset's frames, and any other frame in which the reader has moved on. */
function reportFrames() {
  const frames = framesIn(window).flatMap((frame) => {
    const { frameElement: element, location: { href } } = frame;
    if (!element || !isArchived(new NativeUrl(href)) || frame.document.querySelector("frameset")) return [];
    if (!firstFrameAddresses.has(element) || !hasReaderActed()) firstFrameAddresses.set(element, href);
    const isListed = element.localName === "frame" || firstFrameAddresses.get(element) !== href;
    const { cid, captured } = archivedPageIn(frame) ?? {};
    return isListed ? [{ url: originalOf(href).href, cid, captured }] : [];
  });
  tellView({ type: "frames", frames });
}
