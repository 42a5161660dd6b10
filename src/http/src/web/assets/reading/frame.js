// One document in the reading view's frame, and whether it is still the capture that was put there.

import { h } from "../dom.js";
import { isCid } from "../paths.js";

const SANDBOX = "allow-scripts allow-same-origin allow-forms allow-downloads";
/** How long a document may take to say what it is. A later answer still counts. */
const GRACE_MILLISECONDS = 3000;

/**
 * @typedef {object} Listeners
 * @property {(presence: "shown" | "unsure" | "lost") => void} presence
 * @property {(claim: any, isFirst: boolean, isByReader: boolean) => void} moved The frame names another capture.
 * @property {(heading: string) => void} failed The frame has the archive's page that says why.
 * @property {(type: string, message: any) => void} message Any other word of the page.
 */

export class Frame {
  #closed = new AbortController();
  /** The channel to the archive's script, which only the first document gets. @type {MessagePort | null} */
  #port = null;
  #timer = 0;
  #loads = 0;
  #isFirst = true;
  #hasFailed = false;
  #wasLeftByReader = false;
  #cid;
  #on;

  /**
   * @param {string} source
   * @param {string?} cid The capture that `source` names, if it names one.
   * @param {Listeners} on
   */
  constructor(source, cid, on) {
    this.#cid = cid;
    this.#on = on;
    const attributes = { title: "The archived page", sandbox: SANDBOX, src: source };
    this.element = /** @type {HTMLIFrameElement} */ (h("iframe", attributes));
    const { signal } = this.#closed;
    this.element.addEventListener("load", () => this.#loaded(), { signal });
    // This page's policy keeps the frame on the replay origins.
    addEventListener("message", (it) => it.source === this.element.contentWindow && this.#hear(it), { signal });
  }

  /** @param {{type: string} & Record<string, unknown>} message */
  tell(message) {
    this.#port?.postMessage(message);
  }

  close() {
    this.#closed.abort();
    this.#port?.close();
    if (this.#port) this.#port.onmessage = null;
    clearTimeout(this.#timer);
    this.element.remove();
  }

  #awaitAnswer() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#on.presence("lost"), GRACE_MILLISECONDS);
  }

  #loaded() {
    this.#loads += 1;
    if (this.#hasFailed) return;
    if (this.#loads > 1) this.#on.presence("unsure");
    // Even the first load may be of another document, to which the page moved while it was loading.
    this.#awaitAnswer();
    this.tell({ type: "ping" });
  }

  /** @param {MessageEvent} event */
  #hear({ data, ports: [port] }) {
    const [type, isFirst] = [data?.warchain, this.#isFirst];
    this.#isFirst = false;
    if (type === "failed" && isFirst) {
      this.#hasFailed = true;
      clearTimeout(this.#timer);
      this.#on.failed(String(data.heading));
    } else if (type === "showing" && isFirst && port && data.cid === this.#cid) {
      this.#port = port;
      port.onmessage = (event) => this.#hearScript(event.data);
      // A message may arrive after its document's load event.
      if (this.#loads > 0) this.tell({ type: "ping" });
      this.#on.presence("shown");
    } else if (type === "showing" && isCid(data.cid)) {
      this.#on.moved(data, isFirst, this.#wasLeftByReader);
    } else if (["caveats", "languages", "file"].includes(type)) {
      this.#on.message(type, data);
    }
  }

  /** @param {any} message */
  #hearScript(message) {
    if (message?.type === "here") {
      clearTimeout(this.#timer);
      this.#on.presence("shown");
    } else if (message?.type === "left") {
      this.#wasLeftByReader = message.isByReader === true;
      this.#on.presence("unsure");
      this.#awaitAnswer();
    } else {
      this.#on.message(message?.type, message);
    }
  }
}
