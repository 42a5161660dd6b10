// The reader's place in the page, and the page's width, both of which the reading view keeps.

const RESTORE_PAUSE_MILLISECONDS = 50;
/** After it has loaded, a page gets this many pauses to grow to the place. */
const MAX_RESTORE_TRIES = 60;

/** Set while a place is being restored. @type {number | undefined} */
let restoreTimer;

function stopRestoring() {
  clearTimeout(restoreTimer);
  restoreTimer = undefined;
}

function reportScroll() {
  if (!restoreTimer) tellView({ type: "scrolled", step: currentStep, left: scrollX, top: scrollY });
}

function leavePlace() {
  reportScroll();
  stopRestoring();
}

/** @param {number} left @param {number} top @param {number} [tries] */
function restoreScroll(left, top, tries = 0) {
  stopRestoring();
  scrollTo({ left, top, behavior: "instant" });
  const isLoaded = document.readyState === "complete";
  if (isLoaded && (Math.abs(scrollY - top) < 1 || tries === MAX_RESTORE_TRIES)) return;
  restoreTimer = setTimeout(restoreScroll, RESTORE_PAUSE_MILLISECONDS, left, top, isLoaded ? tries + 1 : 0);
}

/** @returns {Window} This window, or the largest frame if it is a frameset. */
function mainWindow() {
  const area = (/** @type {Window} */ frame) => frame.innerWidth * frame.innerHeight;
  const isLeaf = (/** @type {Window} */ frame) => !frame.document.querySelector("frameset");
  if (isLeaf(window)) return window;
  return framesIn(window).filter(isLeaf).sort((one, other) => area(other) - area(one))[0] ?? window;
}

/** For a key that was pressed while the bar had the focus. @param {string} key */
function scrollByKey(key) {
  const frame = mainWindow();
  const [line, page, all] = [40, 0.875 * frame.innerHeight, frame.document.scrollingElement?.scrollHeight ?? 0];
  /** @type {Record<string, number>} */
  const distances = { ArrowDown: line, ArrowUp: -line, PageDown: page, PageUp: -page, End: all, Home: -all };
  stopRestoring();
  frame.scrollBy(0, distances[key]);
}

/** @param {Event} event */
function reportWidth({ type }) {
  const { scrollWidth = 0, clientWidth = 0 } = document.scrollingElement ?? {};
  const needed = scrollWidth > clientWidth + 1 ? innerWidth + scrollWidth - clientWidth : 0;
  tellView({ type: "width", needed, isAfterResize: type === "resize" });
}

function watchPlace() {
  addEventListener("scroll", reportScroll, { passive: true });
  for (const type of ["keydown", "pointerdown", "wheel"]) {
    addEventListener(type, stopRestoring, { capture: true, passive: true });
  }
  for (const type of ["DOMContentLoaded", "load", "resize"]) addEventListener(type, reportWidth);
  // Keys scroll the frame that has the focus, and a frameset has nothing to scroll.
  addEventListener("load", () => mainWindow() !== window && document.hasFocus() && mainWindow().focus());
}
