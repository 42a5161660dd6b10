// An archived page in a frame of another origin, under a bar that its scripts cannot touch.
//
// Whatever the frame says may be forged. So the bar only describes a capture that this page put into a new
// frame itself, and word of another capture makes it do that again. The parts are in `../reading/`.

import { h } from "../dom.js";
import { currentEntry } from "../reading/entries.js";
import { Fit } from "../reading/fit.js";
import { Showing } from "../reading/showing.js";

/** How many times in a row pages may move on by themselves. */
const MAX_MOVES = 12;
const SCROLLING_KEYS = ["ArrowDown", "ArrowUp", "PageDown", "PageUp", "End", "Home"];

let moves = 0;

/** @param {boolean} [isByReader] False if the page says that nobody has used it. */
function mayMove(isByReader = true) {
  // A click in the frame counts here too, and no script can fake one.
  moves = isByReader && navigator.userActivation?.isActive ? 0 : moves + 1;
  return moves <= MAX_MOVES;
}

await new Promise((done) => {
  document.head.append(h("link", { rel: "stylesheet", href: "/assets/reading/style.css", onload: done, onerror: done }));
});

export function render() {
  const parts = {
    bar: h("div", { class: "described", "aria-live": "polite" }),
    notes: h("div", { class: "notes" }),
    report: h("p", { class: "report", role: "status" }),
    languages: h("p", { class: "report languages" }),
    stage: h("div", { class: "stage" }),
  };
  /** @type {import("../reading/showing.js").View} */
  const view = {
    parts,
    fit: new Fit(parts.stage),
    mayMove,
    go(entry, how, isByLink) {
      // The address changes only once it is known what the entry shows.
      history[how === "push" ? "pushState" : "replaceState"](entry, "");
      show(entry, isByLink);
    },
  };
  let showing = new Showing(view, currentEntry(), false);
  const show = (entry, isByLink) => {
    showing.close();
    showing = new Showing(view, entry, isByLink);
  };

  addEventListener("popstate", () => {
    const entry = currentEntry();
    if (!showing.returnTo(entry)) show(entry, false);
  });
  // A page that comes back from the browser's cache may have its frame elsewhere.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  addEventListener("keydown", ({ key, altKey, ctrlKey, metaKey }) => {
    if (SCROLLING_KEYS.includes(key) && !(altKey || ctrlKey || metaKey)) showing.frame?.tell({ type: "key", key });
  });

  const home = h("a", { class: "home", href: "/" },
    h("img", { src: "/assets/icon.svg", alt: "warchain: collections", width: 32, height: 32 }));
  return [
    h("div", { class: "above-frame" },
      h("div", { class: "reading-bar" }, home, parts.bar, view.fit.button, parts.notes),
      parts.report,
      parts.languages),
    parts.stage,
  ];
}
