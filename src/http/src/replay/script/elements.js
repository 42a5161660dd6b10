// URLs that scripts put into the document.

const LINKS = { a: "", area: "", base: "", script: "js_", link: "oe_", image: "im_", use: "im_" };
const SOURCES = { img: "im_", input: "im_", script: "js_", iframe: "if_", frame: "if_", embed: "if_" };
const MEDIA = { video: "oe_", audio: "oe_", source: "oe_", track: "oe_" };
/** For each attribute, the modifier on each element. */
const URL_ATTRIBUTES = new Map(
  Object.entries({
    href: LINKS,
    "xlink:href": LINKS,
    src: { ...SOURCES, ...MEDIA },
    action: { form: "" },
    formaction: { button: "", input: "" },
    poster: { video: "im_" },
    data: { object: "if_" },
    background: { body: "im_", table: "im_", td: "im_" },
  }),
);
const URL_PROPERTIES = ["href", "src", "srcset", "imageSrcset", "action", "formAction", "poster", "data"];
const KINDS = `Anchor Area Base Link Image Input Script IFrame Frame Embed Media Video Source Track Form
  Button Object`;
const WATCHED = [...URL_ATTRIBUTES.keys(), "srcset", "imagesrcset", "style", ...(isClosed ? ["name", "content"] : [])];

/** @param {string} element @param {string} name @param {unknown} value */
function attributeIntoArchive(element, name, value) {
  const attribute = String(name).toLowerCase();
  if (attribute === "style") return cssIntoArchive(value);
  if (attribute === "srcset" || attribute === "imagesrcset") return sourcesIntoArchive(value);
  if (attribute === "integrity" || attribute === "referrerpolicy") return "";
  const modifier = URL_ATTRIBUTES.get(attribute)?.[element.toLowerCase()];
  return typeof modifier === "string" ? intoArchive(value, modifier) : value;
}

/** As text, since what `document.write` is given need not be whole. @param {unknown} markup */
function markupIntoArchive(markup) {
  if (typeof markup !== "string") return markup;
  const attribute = /(\s)([\w:-]+)(\s*=\s*)(?:"([^"]*)"|'([^']*)'|([^\s"'>]+))/g;
  return markup.replace(/<([a-z][\w:-]*)(\s[^<>]*)/gi, (_, element, attributes) => {
    const changed = attributes.replace(attribute, (whole, space, name, equals, double, single, bare) => {
      const value = double ?? single ?? bare;
      const archived = attributeIntoArchive(element, name, value);
      const quote = single === undefined ? '"' : "'";
      return archived === value ? whole : space + name + equals + quote + archived + quote;
    });
    return `<${element}${changed}`;
  });
}

/** @param {Window} frame */
function catchElements(frame) {
  const { Element, Document, CSSStyleSheet } = frame;
  for (const kind of KINDS.split(/\s+/)) {
    for (const property of [...URL_PROPERTIES, "integrity", "referrerPolicy"]) {
      wrapSetter(frame[`HTML${kind}Element`]?.prototype, property, function (value) {
        return attributeIntoArchive(this.localName, property, value);
      });
    }
  }
  wrapCall(Element.prototype, "setAttribute", function (name, value) {
    return [name, attributeIntoArchive(this.localName, name, value)];
  });
  wrapCall(Element.prototype, "setAttributeNS", function (space, name, value) {
    return [space, name, attributeIntoArchive(this.localName, name, value)];
  });
  for (const owner of [Element.prototype, frame.ShadowRoot.prototype]) {
    wrapSetter(owner, "innerHTML", function (markup) {
      if (this.localName === "style") return cssIntoArchive(markup);
      return ["script", "textarea"].includes(this.localName) ? markup : markupIntoArchive(markup);
    });
  }
  wrapSetter(Element.prototype, "outerHTML", markupIntoArchive);
  wrapSetter(frame.HTMLIFrameElement.prototype, "srcdoc", markupIntoArchive);
  wrapCall(Element.prototype, "insertAdjacentHTML", atPlace(1, markupIntoArchive));
  wrapCall(frame.Range.prototype, "createContextualFragment", atPlace(0, markupIntoArchive));
  for (const name of ["write", "writeln"]) {
    wrapCall(Document.prototype, name, (...pieces) => [markupIntoArchive(pieces.join(""))]);
  }
  for (const name of ["insertRule", "replace", "replaceSync"]) {
    wrapCall(CSSStyleSheet.prototype, name, atPlace(0, cssIntoArchive));
  }
  watch(frame.document);
  Element.prototype.attachShadow = function (options) {
    return watch(attachShadow.call(this, options));
  };
}

/**
 * Mends what came in by another way. Styles are mended before the browser acts on them.
 * @template {Node} Root @param {Root} root @returns {Root}
 */
function watch(root) {
  const changes = { subtree: true, childList: true, characterData: true, attributeFilter: WATCHED };
  new MutationObserver((records) => {
    for (const { type, target, addedNodes } of records) {
      mend(type === "characterData" ? target.parentElement : target);
      for (const node of addedNodes) {
        mend(node);
        node.querySelectorAll?.("[src], [href], [srcset], [style], style, meta").forEach(mend);
      }
    }
  }).observe(root, changes);
  return root;
}

const { setAttribute, attachShadow } = Element.prototype;

/** @param {Node | null} node */
function mend(node) {
  if (node?.nodeType !== Node.ELEMENT_NODE) return;
  // Any other policy would show a closed page's address to the tab's other pages.
  if (isClosed && node.matches('meta[name="referrer" i]:not([content="origin"])')) node.content = "origin";
  for (const { name, value } of node.attributes) {
    const archived = WATCHED.includes(name) ? attributeIntoArchive(node.localName, name, value) : value;
    if (archived !== value) setAttribute.call(node, name, archived);
  }
  for (const text of node.localName === "style" ? node.childNodes : []) {
    const archived = cssIntoArchive(text.data ?? "");
    if (text.data && archived !== text.data) text.data = archived;
  }
}
