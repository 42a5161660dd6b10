// Runs before any script of the page.

const INSTALLED = Symbol.for("warchain");

/** @param {Window | null} frame */
function install(frame) {
  if (!frame || !canReach(frame) || frame[INSTALLED]) return;
  frame[INSTALLED] = true;
  const catchers = [catchRequests, catchElements, catchNavigation, catchTargets, confineState, turnBackClock];
  catchers.forEach((step) => step(frame));
  if (isClosed) hideSharedState(frame);
  // A blank frame gets no script from the archive, and pages write into those.
  for (const name of ["contentWindow", "contentDocument"]) {
    const owner = frame.HTMLIFrameElement.prototype;
    const { get } = Object.getOwnPropertyDescriptor(owner, name);
    Object.defineProperty(owner, name, {
      get() {
        const value = get.call(this);
        const inner = name === "contentWindow" ? value : value?.defaultView;
        if (inner && canReach(inner) && !this.getAttribute("src")?.includes("/")) install(inner);
        return value;
      },
    });
  }
}

/** A closed page sends no address as its referrer, so the server could not place a computed `import("/…")`. */
function mapImports() {
  const own = `${config.collection}/`;
  const map = Object.assign(document.createElement("script"), { type: "importmap" });
  map.textContent = JSON.stringify({ imports: { "/": intoArchive("/", "js_"), [own]: own } });
  document.documentElement.appendChild(map).remove();
}

// Whoever opened this window could later show a closed page in theirs.
window.opener = null;
window[ARCHIVED_PAGE] = { cid: config.cid, captured: config.captured };
if (isInView) {
  Object.assign(window[ARCHIVED_PAGE], { follow: followInView, reportFrames });
  joinView();
}
install(window);
if ("mapImports" in config) mapImports();
if (pageWindow === window) announce();
reportParts();
