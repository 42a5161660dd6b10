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

/**
 * Some pages fill their window, and scroll their text in a pane.
 * @param {Window} frame @returns {Element} That pane, or else what scrolls the window.
 */
function scrollerOf(frame) {
  const whole = frame.document.scrollingElement ?? frame.document.documentElement;
  const overflows = (/** @type {Element} */ it) => it.scrollHeight > it.clientHeight + 1;
  if (overflows(whole)) return whole;
  const isPane = (/** @type {Element} */ it) => overflows(it) && /auto|scroll/.test(getComputedStyle(it).overflowY);
  return frame.document.elementsFromPoint(frame.innerWidth / 2, frame.innerHeight / 2).find(isPane) ?? whole;
}

function reportScroll() {
  const { scrollLeft: left, scrollTop: top } = scrollerOf(window);
  if (!restoreTimer) tellView({ type: "scrolled", step: currentStep, left, top });
}

function leavePlace() {
  reportScroll();
  stopRestoring();
}

/** @param {number} left @param {number} top @param {number} [tries] */
function restoreScroll(left, top, tries = 0) {
  stopRestoring();
  const scroller = scrollerOf(window);
  scroller.scrollTo({ left, top, behavior: "instant" });
  const isLoaded = document.readyState === "complete";
  if (isLoaded && (Math.abs(scroller.scrollTop - top) < 1 || tries === MAX_RESTORE_TRIES)) return;
  restoreTimer = setTimeout(restoreScroll, RESTORE_PAUSE_MILLISECONDS, left, top, isLoaded ? tries + 1 : 0);
}

/** @returns {Window} This window, or the largest frame if it is a frameset. */
function mainWindow() {
  const area = (/** @type {Window} */ frame) => frame.innerWidth * frame.innerHeight;
  const isLeaf = (/** @type {Window} */ frame) => !frame.document.querySelector("frameset");
  if (isLeaf(window)) return window;
  return framesIn(window).filter(isLeaf).sort((one, other) => area(other) - area(one))[0] ?? window;
}

/**
 * For a key that was pressed while the bar, or nothing in the page, had the focus.
 * @param {string} key @returns {boolean} Whether it is a key that scrolls.
 */
function scrollByKey(key) {
  const scroller = scrollerOf(mainWindow());
  const [line, page, all] = [40, 0.875 * scroller.clientHeight, scroller.scrollHeight];
  /** @type {Record<string, number>} */
  const distances = { ArrowDown: line, ArrowUp: -line, PageDown: page, PageUp: -page, End: all, Home: -all };
  if (!(key in distances)) return false;
  stopRestoring();
  scroller.scrollBy(0, distances[key]);
  return true;
}

/** A browser lets keys scroll a pane only after a click in it. */
function lendKeysToPane() {
  const clicked = new AbortController();
  addEventListener("pointerdown", () => clicked.abort(), true);
  addEventListener("keydown", (event) => {
    const isPlain = event.target === document.body && !(event.altKey || event.ctrlKey || event.metaKey);
    if (!isPlain || scrollerOf(window) === document.scrollingElement) return;
    afterListeners(event, () => scrollByKey(event.key) && event.preventDefault());
  }, { capture: true, signal: clicked.signal });
}

/** @param {Event} event */
function reportWidth({ type }) {
  const { scrollWidth = 0, clientWidth = 0 } = document.scrollingElement ?? {};
  const needed = scrollWidth > clientWidth + 1 ? innerWidth + scrollWidth - clientWidth : 0;
  tellView({ type: "width", needed, isAfterResize: type === "resize" });
}

function watchPlace() {
  addEventListener("scroll", reportScroll, { capture: true, passive: true });
  lendKeysToPane();
  for (const type of ["keydown", "pointerdown", "wheel"]) {
    addEventListener(type, stopRestoring, { capture: true, passive: true });
  }
  for (const type of ["DOMContentLoaded", "load", "resize"]) addEventListener(type, reportWidth);
  // Keys scroll the frame that has the focus, and a frameset has nothing to scroll.
  addEventListener("load", () => mainWindow() !== window && document.hasFocus() && mainWindow().focus());
}
