// The bar that says what is shown. The page could forge it, so it leads to the interface.

const BANNER_STYLE = `
  :host { all: initial !important }
  aside { all: initial; position: fixed; inset: auto 0 0; z-index: 2147483647;
    display: flex; flex-wrap: wrap; gap: 2px 16px; align-items: baseline; padding: 8px 48px 8px 16px;
    font: 14px/1.5 system-ui, sans-serif; background: #17212b; color: #f2f5f8; direction: ltr }
  a { color: #a8d1ff } nav { display: flex; flex-wrap: wrap; gap: 0 8px } [aria-current] { color: inherit }
  :focus-visible { outline: 2px solid #a8d1ff } .yes { color: #8fe0a5 } .no { color: #ffd27a }
  span:empty, nav:empty { display: none }
  button { position: absolute; top: 2px; right: 6px; padding: 4px 10px; border: 0; background: none;
    color: inherit; font: 18px/1.5 system-ui; cursor: pointer }
  @media (max-width: 48rem) { a { padding-block: 12px } nav a { min-width: 44px } aside { row-gap: 0 }
    button { min-width: 44px; min-height: 44px; top: 0; right: 0 } }
  @media print { aside { display: none } }`;

const nativeFetch = fetch.bind(window);
const CAVEAT_EVENT = "warchain-caveat";
const caveats = { missing: new Set(), "far-off": new Set(), "other-variant": new Set() };

/** @param {string} name @param {object} properties @param {(Node | string)[]} children */
function element(name, properties, ...children) {
  const made = Object.assign(document.createElementNS("http://www.w3.org/1999/xhtml", name), properties);
  made.append(...children);
  return made;
}

/** @param {string} href @param {string} text */
function link(href, text) {
  const made = element("a", { target: "_self" }, text);
  setAttribute.call(made, "href", href);
  return made;
}

/** The archive marks each answer in Server-Timing, the one header that is readable even for an image. */
function reportParts() {
  new PerformanceObserver((entries) => {
    for (const { name, serverTiming = [] } of entries.getEntries()) {
      for (const mark of name.endsWith("/favicon.ico") ? [] : serverTiming) {
        pageWindow.dispatchEvent(new CustomEvent(CAVEAT_EVENT, { detail: [mark.name, name] }));
      }
    }
  }).observe({ type: "resource", buffered: true });
}

/** @returns {string} */
function describeCaveats() {
  const parts = (/** @type {string} */ kind, /** @type {string} */ words) => {
    const { size } = caveats[kind];
    return size ? `${size} ${size === 1 ? "part" : "parts"} ${words}.` : "";
  };
  return [
    config.caveats.includes("other-variant") ? "This page was archived only in another variant." : "",
    parts("other-variant", "from another variant"),
    parts("far-off", "captured over 30 days away"),
    parts("missing", "not archived"),
  ].join(" ").trim();
}

/** @returns {Promise<any>} */
function askStatus() {
  return nativeFetch(`${here}/_warchain/status${config.collection}/${config.cid}`).then((it) => it.json());
}

/** @param {HTMLElement} notes */
function showBanner(notes) {
  const proof = element("span", {}, "Checking the proof…");
  const languages = element("nav", { ariaLabel: "Other languages" });
  const host = element("warchain-banner", {});
  const when = config.captured.replace("T", " ").replace("Z", " UTC");
  attachShadow.call(host, { mode: "open" }).append(
    element("style", {}, BANNER_STYLE),
    element(
      "aside",
      { ariaLabel: "Archive", lang: "en", popover: "manual" },
      element("strong", {}, config.captured ? `Archived ${when}` : "Archived at an unknown time"),
      proof,
      link(`${config.interface}/capture/${config.cid}`, "Check the proof"),
      link(`${config.interface}/timeline?url=${encodeURIComponent(config.url)}`, "Other versions"),
      languages,
      notes,
      element("button", { ariaLabel: "Hide this bar", onclick: () => host.remove() }, "×"),
    ),
  );
  document.documentElement.append(host);
  // In the top layer, no transform or stacking of the page's can move or cover it.
  host.shadowRoot.querySelector("aside").showPopover?.();
  askStatus()
    .then((status) => {
      const className = status.verified && !status.self_attested ? "yes" : "no";
      Object.assign(proof, { textContent: status.proof, className });
      for (const { language, path, shown } of status.languages.length > 1 ? status.languages : []) {
        languages.append(Object.assign(link(here + path, language), { ariaCurrent: shown ? "page" : null }));
      }
    })
    .catch(() => Object.assign(proof, { textContent: "The proof could not be checked", className: "no" }));
}

function announce() {
  const notes = element("span", { className: "no", role: "status" }, describeCaveats());
  const tell = (/** @type {object} */ message) => {
    if (top !== window) parent.postMessage(message, config.interface);
  };
  const update = () => {
    notes.textContent = describeCaveats();
    const [missing, far_off, other_variant] = Object.values(caveats).map((urls) => urls.size);
    const is_other_variant = config.caveats.includes("other-variant");
    tell({ warchain: "caveats", missing, far_off, other_variant, is_other_variant });
  };
  addEventListener(CAVEAT_EVENT, ({ detail: [kind, url] }) => caveats[kind]?.add(url) && update());
  update();
  if (top !== window) askStatus().then(({ languages }) => tell({ warchain: "languages", languages }), () => {});
  if (top === window && "banner" in config) addEventListener("DOMContentLoaded", () => showBanner(notes));
}
