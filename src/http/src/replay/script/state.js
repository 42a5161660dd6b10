// Cookies and storage last for one page. All archived sites and times share this origin, and one
// must not change how another is shown.

const cookies = new Map(JSON.parse(config.cookies));
const clockLead = config.captured ? Date.now() - Date.parse(config.captured) : 0;

/** @returns {Storage} */
function passingStorage() {
  const items = Object.create(null);
  const methods = {
    getItem: (key) => items[key] ?? null,
    setItem: (key, value) => void (items[key] = String(value)),
    removeItem: (key) => void delete items[key],
    clear: () => Object.keys(items).forEach((key) => delete items[key]),
    key: (at) => Object.keys(items)[at] ?? null,
  };
  return new Proxy(items, {
    get: (_, key) => (key === "length" ? Object.keys(items).length : (methods[key] ?? items[key])),
    set: (_, key, value) => Reflect.set(items, key, String(value)),
  });
}

/** Scripts see the clock run on from the capture's time. @param {Window} frame */
function turnBackClock(frame) {
  const NativeDate = frame.Date;
  const now = () => NativeDate.now() - clockLead;
  const made = (given) => (given.length ? given : [now()]);
  frame.Date = new Proxy(NativeDate, {
    construct: (_, given, kind) => Reflect.construct(NativeDate, made(given), kind),
    apply: () => String(new NativeDate(now())),
    get: (_, name) => (name === "now" ? now : NativeDate[name]),
  });
}

/** What a closed page left in these, another closed collection's page could read. @param {Window} frame */
function hideSharedState(frame) {
  for (const name of ["indexedDB", "caches", "cookieStore", "BroadcastChannel", "SharedWorker"]) delete frame[name];
  for (const name of ["storage", "storageBuckets", "locks"]) delete frame.Navigator.prototype[name];
}

/** @param {Window} frame */
function confineState(frame) {
  Object.defineProperty(frame.Document.prototype, "cookie", {
    configurable: true,
    get: () => [...cookies].map((pair) => pair.join("=")).join("; "),
    set(text) {
      const [, name, value, options] = /^\s*([^=;]*)=?([^;]*)(.*)/s.exec(String(text));
      const expiry = Date.parse(/expires=([^;]*)/i.exec(options)?.[1]);
      if (/max-age=(0|-)/i.test(options) || expiry < Date.now()) cookies.delete(name);
      else cookies.set(name, value);
    },
  });
  Object.defineProperty(frame.Document.prototype, "domain", { get: () => site.hostname, set() {} });
  for (const name of ["localStorage", "sessionStorage"]) {
    Object.defineProperty(frame, name, { configurable: true, value: passingStorage() });
  }
}
