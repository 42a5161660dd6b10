// Talking to the reading view, which frames this page and keeps the tab's history.
//
// The view loads every capture itself, so the page asks it and does not move. The page adds no entries to
// the history either, since those would do nothing once its frame is gone.

/** A frame that an archived page has sandboxed cannot reach its parent either, but it has no origin. */
const isInView = pageWindow === window && window !== top && parent === top && origin !== "null";
/** Unlike the window, this channel ends with the document, and the page's scripts cannot write to it. */
const viewChannel = new MessageChannel();
/** @type {(message: {type: string} & Record<string, unknown>) => void} */
const tellView = viewChannel.port1.postMessage.bind(viewChannel.port1);
const { replaceState } = History.prototype;

/** What the page takes for its entries in the history. @type {{url: string, state: unknown}[]} */
const steps = [{ url: location.href, state: null }];
let currentStep = 0;

/** @returns {boolean} */
function hasReaderActed() {
  return archivedPageIn(window)?.isUsed === true;
}

/** @param {string} address @returns {URL} */
function originalOf(address) {
  return original(new NativeUrl(address));
}

/** @param {string} address @returns {string} */
function withoutFragment(address) {
  return address.split("#")[0];
}

/** @param {boolean} isNew */
function noteStep(isNew) {
  if (isNew) currentStep = steps.length;
  steps[currentStep] = { url: location.href, state: history.state };
  // A reload opens the capture of the new address, unless the page took that address by itself.
  const link = isElsewhere() && (isNew || hasReaderActed()) ? originalOf(location.href).href : null;
  tellView({ type: "step", step: currentStep, link, fragment: location.hash, isByReader: hasReaderActed() });
  if (isElsewhere()) reportChanges();
  else checkChanges();
}

/** @param {string} fragment */
function goToFragment(fragment) {
  const before = location.href;
  leavePlace();
  location.replace(withoutFragment(before) + (fragment || "#"));
  noteStep(location.href !== before);
}

/** @param {number} step */
function returnToStep(step) {
  const [oldURL, { url, state }] = [location.href, steps[step]];
  const isSameAddress = withoutFragment(oldURL) === withoutFragment(url);
  leavePlace();
  currentStep = step;
  // Only a real move to the fragment updates `:target`. It also sends the events, but without a state.
  const isRealMove = isSameAddress && oldURL !== url && state === null;
  if (isRealMove) location.replace(url.includes("#") ? url : `${url}#`);
  replaceState.call(history, state, "", url);
  if (!isRealMove) dispatchEvent(new PopStateEvent("popstate", { state }));
  if (!isRealMove && isSameAddress && oldURL !== url) {
    dispatchEvent(new HashChangeEvent("hashchange", { oldURL, newURL: url }));
  }
  reportChanges();
}

/** @param {string} address @param {"push" | "replace" | "tab"} how */
function followInView(address, how) {
  const url = originalOf(address);
  const isHere = withoutFragment(url.href) === withoutFragment(originalOf(location.href).href);
  if (isHere && url.href.includes("#") && how !== "tab") return goToFragment(url.hash);
  reportScroll();
  const move = { url: url.href, variant: config.onward, how: isHere && how === "push" ? "replace" : how };
  tellView({ type: "follow", ...move, isByReader: hasReaderActed() });
}

/** Catches the moves that are not a click on a link, in browsers that tell of them. */
function catchMovesInView() {
  const { preventDefault } = Event.prototype;
  // Firefox tells of a download twice, the second time as an ordinary move.
  let downloaded = "";
  window.navigation?.addEventListener("navigate", (event) => {
    const { navigationType: type, destination } = event;
    if (event.downloadRequest !== null) downloaded = destination.url;
    const isToFragment = event.hashChange && type === "push";
    const isToPage = !destination.sameDocument && !event.formData && destination.url !== downloaded;
    const isOurs = /^https?:/.test(destination.url) || isForOtherProgram(destination.url);
    if (!event.cancelable || !isOurs || !(isToFragment || isToPage)) return;
    preventDefault.call(event);
    followInView(destination.url, type === "push" && hasReaderActed() ? "push" : "replace");
  });
}

function lendHistoryToView() {
  /** @param {boolean} isNew @returns {History["pushState"]} */
  const changeState = (isNew) => (state, unused, url) => {
    if (isNew) leavePlace();
    replaceState.call(history, state, unused, url);
    noteStep(isNew);
  };
  const go = (delta = 0) => tellView({ type: "go", delta: Number(delta) });
  Object.assign(History.prototype, {
    pushState: changeState(true),
    replaceState: changeState(false),
    go,
    back: () => go(-1),
    forward: () => go(1),
  });
  addEventListener("hashchange", () => location.href !== steps[currentStep].url && noteStep(false));
}

/** A page that hides until it knows that it is not framed may ask in a way that the archive did not rewrite. */
function unhide() {
  for (const element of [document.documentElement, document.body].filter(Boolean)) {
    const { display, visibility } = getComputedStyle(element);
    if (display === "none") element.style.setProperty("display", "block", "important");
    if (visibility === "hidden") element.style.setProperty("visibility", "visible", "important");
  }
}

function joinView() {
  viewChannel.port1.onmessage = ({ data }) => {
    if (data.type === "ping") tellView({ type: "here" });
    if (data.type === "return") returnToStep(data.step);
    if (data.type === "restore") restoreScroll(data.left, data.top);
    if (data.type === "key") scrollByKey(data.key);
  };
  const showing = { warchain: "showing", cid: config.cid, variant: config.onward, fragment: location.hash };
  parent.postMessage(showing, String(config.interface), [viewChannel.port2]);
  addEventListener("pagehide", () => tellView({ type: "left", isByReader: hasReaderActed() }));
  addEventListener("load", () => setTimeout(unhide));
  [lendHistoryToView, catchMovesInView, watchChanges, watchPlace].forEach((start) => start());
}
