// Between a site's URLs and the archive's.

const config = { ...document.currentScript.dataset };
// Frameworks that adopt the server's markup would trip over a stranger in it.
document.currentScript.remove();

const NativeUrl = URL;
const site = new NativeUrl(config.url);
const here = new NativeUrl(document.baseURI).origin;
const hereHost = new NativeUrl(here).host;
const isClosed = config.collection.includes("~s");
const MEMENTO_PATH = /^\/[^/]+\/\d{4,17}(?:[a-z]{2,3}_)?(?:~[\w-]+)*\/(https?):\/+/;

/** @param {URL} url @returns {boolean} */
function isArchived(url) {
  return url.origin === here && (MEMENTO_PATH.test(url.pathname) || url.pathname.startsWith("/_warchain/"));
}

/**
 * The URL that the site would have seen. Scripts build theirs from `location`, which is the archive's.
 * @param {URL} url @returns {URL}
 */
function original(url) {
  const rest = url.pathname + url.search + url.hash;
  if (MEMENTO_PATH.test(rest) && [hereHost, site.host].includes(url.host)) {
    return new NativeUrl(rest.replace(MEMENTO_PATH, "$1://"));
  }
  return url.host === hereHost ? new NativeUrl(site.origin + rest) : url;
}

/**
 * @param {unknown} value a URL in any form; what is none, or needs no network, is returned as it is
 * @param {string} modifier empty for a link
 */
function intoArchive(value, modifier) {
  const text = String(value).trim();
  if (value == null || text === "" || text.startsWith("#")) return value;
  try {
    const isRooted = text.startsWith(`${config.collection}/`) || text.startsWith(`${here}/`);
    if (isRooted && isArchived(new NativeUrl(text, here))) return value;
    const url = original(new NativeUrl(text, original(new NativeUrl(document.baseURI))));
    if (!/^https?:$/.test(url.protocol)) return value;
    const variant = modifier ? config.variant : config.onward;
    return `${here}${config.collection}/${config.time}${modifier}${variant}/${url.href}`;
  } catch {
    return value;
  }
}

/** @param {unknown} css @returns {string} */
function cssIntoArchive(css) {
  const pattern = /(url\(\s*(?:["']|&quot;)?|@import\s*["'])((?:(?!&quot;)[^"'()\s])+)/gi;
  return String(css).replace(pattern, (_, start, url) => {
    const archived = intoArchive(url, "oe_");
    return start + (archived === url ? url : archived.replace(/['()]/g, (it) => escape(it)));
  });
}

/** @param {unknown} sources @returns {string} */
function sourcesIntoArchive(sources) {
  return String(sources).replace(/([^\s,]\S*[^\s,]|[^\s,])(,|\s[^,]*|$)/g, (_, url, rest) => {
    return intoArchive(url, "im_") + rest;
  });
}

/**
 * Replaces a method by one that changes its arguments first.
 * @param {object | undefined} owner @param {string} name
 * @param {(this: any, ...given: any[]) => any[]} change
 */
function wrapCall(owner, name, change) {
  const native = owner?.[name];
  if (!native) return;
  owner[name] = new Proxy(native, {
    apply: (target, self, given) => Reflect.apply(target, self, change.apply(self, given)),
    construct: (target, given, kind) => Reflect.construct(target, change(...given), kind),
  });
}

/**
 * @param {object | undefined} owner @param {string} name
 * @param {(this: any, value: any) => any} change
 */
function wrapSetter(owner, name, change) {
  const native = owner && Object.getOwnPropertyDescriptor(owner, name);
  if (!native?.set) return;
  Object.defineProperty(owner, name, {
    ...native,
    set(value) {
      native.set.call(this, change.call(this, value));
    },
  });
}

/** Changes the argument at one place, if it is given. */
const atPlace = (/** @type {number} */ place, /** @type {(value: any) => any} */ change) =>
  (/** @type {any[]} */ ...given) => given.map((value, at) => (at === place ? change(value) : value));
