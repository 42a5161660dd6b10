// The addresses of the interface's pages. An archived URL only ever goes into a parameter.

/**
 * @param {string} path
 * @param {Record<string, unknown>} [parameters] Those that are null or undefined are left out.
 */
export function withQuery(path, parameters = {}) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null)));
  return query ? `${path}?${query}` : path;
}

/** @type {Record<string, (...parts: string[]) => string>} */
export const paths = {
  capture: (cid, chain) => withQuery(`/capture/${encodeURIComponent(cid)}`, { chain }),
  collection: (name) => `/collection/${encodeURIComponent(name)}`,
  compare: (before, after) => withQuery("/compare", { before, after }),
  curate: (name) => `/curate/${encodeURIComponent(name)}`,
  diff: (before, after) => withQuery("/diff", { before, after }),
  fixity: (report) => withQuery("/copies", { report }),
  read: (cid, variant) => withQuery(`/read/${encodeURIComponent(cid)}`, { in: variant }),
  search: (q, match, collection) => withQuery("/search", { q, match, collection }),
  snapshot: (root, table, row) => withQuery(`/snapshot/${encodeURIComponent(root)}`, { table, row }),
  snapshotDiff: (before, after, change) => withQuery("/snapshot-diff", { before, after, change }),
  statistics: (collection) => withQuery("/statistics", { collection }),
  timeline: (url) => withQuery("/timeline", { url }),
};

/** @param {unknown} text */
export function isCid(text) {
  return typeof text === "string" && /^baf[a-z2-7]{50,120}$/.test(text);
}
