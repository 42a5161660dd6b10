// Shrinking a page that is too wide for a narrow screen. Browsers do that for a tab, but not for a frame.

import { h } from "../dom.js";

const NARROW = matchMedia("(max-width: 48rem)");
const MAX_WIDTH = 4000;

export class Fit {
  /** The width that the page needs, or 0 if it has enough. */
  width = 0;
  #isWanted = true;
  #room = 0;
  #stage;

  /** @param {HTMLElement} stage The box that the frame fills. */
  constructor(stage) {
    this.#stage = stage;
    const toggle = () => {
      this.#isWanted = !this.#isWanted;
      this.#apply();
    };
    this.button = h("button", { type: "button", hidden: true, onclick: toggle });
    new ResizeObserver(() => {
      if (this.#room && this.#room !== stage.clientWidth) this.set(0);
      this.#room = stage.clientWidth;
    }).observe(stage);
  }

  /** @param {number} width */
  set(width) {
    this.width = NARROW.matches && width > this.#stage.clientWidth ? Math.min(width, MAX_WIDTH) : 0;
    this.#apply();
  }

  /** @param {{needed: unknown, isAfterResize: unknown}} report */
  hear({ needed, isAfterResize }) {
    // Some pages are always a little wider than their window, and would grow without end.
    if (typeof needed === "number" && needed > this.width && !(isAfterResize && this.width)) this.set(needed);
  }

  #apply() {
    const scale = this.width && this.#isWanted ? this.#stage.clientWidth / this.width : 1;
    this.#stage.style.setProperty("--scale", String(scale));
    this.#stage.classList.toggle("shrunk", scale < 1);
    this.button.toggleAttribute("hidden", !this.width);
    this.button.textContent = this.#isWanted ? "Actual size" : "Fit to the screen";
  }
}
