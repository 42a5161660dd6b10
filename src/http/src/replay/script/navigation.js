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
    if (event.defaultPrevented) return;
    const url = new NativeUrl(event.destination.url);
    const isToInterface = event.userInitiated && url.href.startsWith(`${config.interface}/`);
    if (!/^https?:$/.test(url.protocol) || isArchived(url) || isToInterface || !event.cancelable) return;
    preventDefault.call(event);
    frame.location[event.navigationType === "replace" ? "replace" : "assign"](asPage(url));
  });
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
