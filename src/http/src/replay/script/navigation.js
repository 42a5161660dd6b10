// Going to another page, which no content security policy covers.

/** @param {Window} frame */
function catchNavigation(frame) {
  const isFramed = frame !== frame.top && canReach(frame.parent);
  const asPage = (/** @type {unknown} */ url) => intoArchive(url, isFramed ? "if_" : "");
  for (const name of ["pushState", "replaceState"]) {
    wrapCall(frame.History.prototype, name, atPlace(2, asPage));
  }
  const { preventDefault } = Event.prototype;
  frame.navigation?.addEventListener("navigate", (event) => {
    const url = new NativeUrl(event.destination.url);
    const isToInterface = event.userInitiated && url.href.startsWith(`${config.interface}/`);
    if (!/^https?:$/.test(url.protocol) || isArchived(url) || isToInterface || !event.cancelable) return;
    preventDefault.call(event);
    frame.location[event.navigationType === "replace" ? "replace" : "assign"](asPage(url));
  });
  // The policy allows no new windows, since nothing could watch where those go.
  frame.open = (url) => {
    if (url && frame.navigator.userActivation?.isActive) frame.location.assign(asPage(url));
    return null;
  };
  const keepWindow = (/** @type {Event} */ event) => {
    const element = event.composedPath().find((it) => it.matches?.("a[href], area[href], form"));
    const target = element?.getAttribute("target") ?? frame.document.querySelector("base")?.target ?? "";
    const isFrame = (/** @type {Window} */ it) => it.document.getElementsByName(target).length > 0;
    if (!element || ["", "_self"].includes(target) || isFrame(frame) || isFrame(pageWindow)) return;
    const leavesFrame = ["_top", "_parent"].includes(target) && pageWindow === frame.top;
    element.setAttribute("target", leavesFrame ? target : "_self");
  };
  for (const type of ["click", "submit"]) frame.addEventListener(type, keepWindow, true);
}

/** @param {Window} frame @returns {boolean} */
function canReach(frame) {
  try {
    return Boolean(frame.document);
  } catch {
    return false;
  }
}

/** The outermost archived window, which may itself be framed by the interface. */
let pageWindow = window;
while (pageWindow !== pageWindow.parent && canReach(pageWindow.parent)) pageWindow = pageWindow.parent;
