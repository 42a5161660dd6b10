// Where a link or a form opens.
//
// The sandbox allows no new windows, and lets no frame move its neighbour. So the archive's script finds
// the window that the site meant, and moves it.

const ARCHIVED_PAGE = Symbol.for("warchain.page");

/**
 * What the archive's script in one frame offers to its copies in the others.
 * @typedef {object} ArchivedPage
 * @property {string} cid
 * @property {string} captured
 * @property {boolean} [isUsed] Whether the reader has clicked or typed in it, or in one of its frames.
 * @property {typeof followInView} [follow] Only for the page that the reading view frames.
 * @property {() => void} [reportFrames] The same.
 */

/** @param {Window} frame @returns {ArchivedPage | undefined} */
function archivedPageIn(frame) {
  return Reflect.get(frame, ARCHIVED_PAGE);
}

/** @param {Window} frame @returns {Window[]} The frames in it, at any depth. */
function framesIn(frame) {
  const children = [];
  // A page's own variable may have replaced `length`.
  for (let at = 0; frame[at]; at++) children.push(frame[at]);
  return children.filter(canReach).flatMap((child) => [child, ...framesIn(child)]);
}

/** @param {Window} from @param {string} target @returns {Window} */
function windowNamed(from, target) {
  const keyword = target.toLowerCase();
  if (["", "_self"].includes(keyword) || from.name === target) return from;
  const named = [...framesIn(from), ...framesIn(pageWindow)].find((it) => it.name === target);
  // An advertisement must not take the whole page away by itself.
  if (named || !from.navigator.userActivation?.isActive) return named ?? from;
  return (keyword === "_parent" && from.frameElement?.ownerDocument.defaultView) || pageWindow;
}

/** @param {Window} frame @param {string | URL} address @param {boolean} [wantsTab] */
function openIn(frame, address, wantsTab = false) {
  const url = new NativeUrl(String(intoArchive(address, "")), document.baseURI).href;
  const follow = archivedPageIn(wantsTab || isForOtherProgram(url) ? pageWindow : frame)?.follow;
  if (follow) follow(url, wantsTab ? "tab" : "push");
  else if (frame.frameElement) setAttribute.call(frame.frameElement, "src", url);
  else frame.location.assign(url);
}

/**
 * Calls `act` after the page's own listeners, unless one of them has cancelled the event.
 * @param {Event} event @param {() => void} act
 */
function afterListeners(event, act) {
  const [path, done] = [event.composedPath(), new AbortController()];
  for (const node of path) {
    const listener = (/** @type {Event} */ seen) => {
      if (seen === event && (event.cancelBubble || node === path.at(-1)) && !event.defaultPrevented) act();
    };
    node.addEventListener(event.type, listener, { signal: done.signal });
  }
  setTimeout(() => done.abort());
}

/** @param {Element} element @returns {string} */
function targetOf(element) {
  const base = element.ownerDocument.querySelector("base[target]");
  return element.getAttribute("target") ?? base?.getAttribute("target") ?? "";
}

/** Such as `mailto:`. The browser would put its own error page into the frame. @param {string} url */
function isForOtherProgram(url) {
  return /^(?!https?:|javascript:|about:|blob:|data:)[a-z][a-z0-9+.-]*:/.test(url);
}

/**
 * Has the reading view open an address that the browser is about to fail on.
 * @param {string} url @param {(answer: Response) => boolean} willFail
 */
async function openInViewIf(url, willFail) {
  if (!/^https?:/.test(url) || !archivedPageIn(pageWindow)?.follow) return;
  const answer = await nativeFetch(String(intoArchive(url, "")), { method: "HEAD" }).catch(() => null);
  if (answer && willFail(answer)) openIn(pageWindow, url);
}

/** @param {Window} frame @param {MouseEvent} event */
function catchClick(frame, event) {
  const isLink = (/** @type {any} */ node) => node.matches?.("a[href], area[href]");
  const link = /** @type {HTMLAnchorElement | undefined} */ (event.composedPath().find(isLink));
  if (!link || event.button > 1) return;
  afterListeners(event, () => {
    // In SVG, `href` is an object.
    const url = typeof link.href === "string" ? link.href : String(intoArchive(link.getAttribute("href"), ""));
    // A download that fails gives no reason.
    if (link.hasAttribute("download")) return void openInViewIf(url, (answer) => !answer.ok);
    const [target, wantsTab] = [targetOf(link), event.ctrlKey || event.metaKey || event.button === 1];
    if (!wantsTab && windowNamed(frame, target) !== pageWindow) {
      // A sandboxed frame cannot show a PDF.
      openInViewIf(url, ({ headers }) => /^application\/pdf/i.test(headers.get("content-type") ?? ""));
    }
    const isViewed = archivedPageIn(wantsTab || isForOtherProgram(url) ? pageWindow : frame)?.follow;
    if (!/^https?:/.test(url) && !(isViewed && isForOtherProgram(url))) return;
    if (!isViewed && (wantsTab || ["", "_self"].includes(target))) return;
    event.preventDefault();
    openIn(windowNamed(frame, target), url, wantsTab);
  });
}

/**
 * @param {Window} frame @param {HTMLFormElement} form @param {HTMLElement | null} submitter
 * @returns {boolean} Whether the form was sent. If not, it is ready for the browser to send.
 */
function sendToTarget(frame, form, submitter) {
  // A field's name hides the form's property of that name.
  const setting = (/** @type {string} */ name) =>
    submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name) ?? "";
  const destination = windowNamed(frame, setting("target") || targetOf(form));
  if (destination !== frame && ["", "get"].includes(setting("method").toLowerCase())) {
    const url = new NativeUrl(setting("action"), frame.document.baseURI);
    const fields = [...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]);
    url.search = String(new URLSearchParams(fields));
    openIn(destination, url);
    return true;
  }
  if (!framesIn(frame).includes(destination)) {
    submitter?.removeAttribute("formtarget");
    form.setAttribute("target", destination === top && frame !== top ? "_top" : "_self");
  }
  return false;
}

/** @param {Window} frame */
function catchForms(frame) {
  const onSubmit = (/** @type {SubmitEvent} */ event) => afterListeners(event, () => {
    if (sendToTarget(frame, /** @type {HTMLFormElement} */ (event.target), event.submitter)) event.preventDefault();
  });
  frame.addEventListener("submit", onSubmit, true);
  // This method sends no event.
  const { prototype } = Reflect.get(frame, "HTMLFormElement");
  const { submit } = prototype;
  prototype.submit = function () {
    if (!sendToTarget(frame, this, null)) submit.call(this);
  };
}

/** @param {Window} frame */
function catchTargets(frame) {
  const noteUse = (/** @type {Event} */ { isTrusted }) => {
    const page = archivedPageIn(pageWindow);
    if (page && isTrusted) page.isUsed = true;
  };
  for (const type of ["pointerdown", "keydown", "click"]) frame.addEventListener(type, noteUse, true);
  frame.addEventListener("click", (event) => catchClick(frame, event), true);
  frame.addEventListener("auxclick", (event) => catchClick(frame, event), true);
  catchForms(frame);
  frame.open = (url, target) => {
    const destination = windowNamed(frame, target || "_blank");
    const isAllowed = frame.navigator.userActivation?.isActive || destination.name === target;
    if (url && isAllowed) openIn(destination, url);
    return null;
  };
  const reportFrame = (/** @type {Event} */ { target }) => {
    if (/frame$/.test(/** @type {Element} */ (target).localName)) archivedPageIn(pageWindow)?.reportFrames?.();
  };
  frame.document.addEventListener("load", reportFrame, true);
  // The archive passes `top` and `parent` through this where a script asks whether it is framed.
  Reflect.set(frame, "warchainWindow", (/** @type {unknown} */ it) => (it === top ? pageWindow : it));
}
