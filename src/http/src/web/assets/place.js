// A list's place (its page, filter or choice) is kept in the address, so that Back and a copied link return to it.

/** @typedef {Record<string, string | number | null>} Place A null removes its parameter. */

/** @param {string} name */
export function placeOf(name) {
  return new URLSearchParams(location.search).get(name);
}

/**
 * The present address, at another place.
 * @param {Place} place
 */
export function addressAt(place) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(place)) {
    if (value === null) query.delete(name);
    else query.set(name, String(value));
  }
  return query.size ? `${location.pathname}?${query}` : location.pathname;
}

/**
 * Notes a choice, without making it a step for Back.
 * @param {Place} place
 */
export function keepPlace(place) {
  history.replaceState(history.state, "", addressAt(place));
}

/**
 * Notes a step, which Back undoes.
 * @param {Place} place
 */
export function goToPlace(place) {
  history.pushState(null, "", addressAt(place));
}

/**
 * Calls `listener` after each Back or Forward, for as long as `element` is on the page.
 * @param {Element} element
 * @param {() => void} listener
 */
export function onPlace(element, listener) {
  const onStep = () => (element.isConnected ? listener() : removeEventListener("popstate", onStep));
  addEventListener("popstate", onStep);
}

let isScrollKept = false;

/** A browser restores the scroll position before the lists have arrived, and so finds the page too short. */
export function keepScroll() {
  if (isScrollKept) return;
  isScrollKept = true;
  const top = history.state?.top;
  const note = () => history.replaceState({ ...history.state, top: scrollY }, "");
  const observer = new MutationObserver(() => {
    if (document.querySelector("[aria-busy]")) return;
    observer.disconnect();
    if (top) scrollTo({ top });
    addEventListener("scrollend", note);
  });
  observer.observe(document.body, { subtree: true, childList: true, attributeFilter: ["aria-busy"] });
  addEventListener("click", note, { capture: true });
}
