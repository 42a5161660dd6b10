// The collections and crawls that this node keeps.

import { ask, list } from "./api.js";
import { counted, moment, shortened } from "./format.js";

/**
 * @typedef {{cid: string, collection: string, time: string, adds: string, captures: number?, snapshot: any}} Version
 * @typedef {{id: string, name: string, isOwn: boolean, versions: Version[], about: any}} Collection
 *   `id` is what the API takes. The latest version comes first.
 */

/** @param {Version[]} versions */
export function capturesIn(versions) {
  return versions.reduce((sum, version) => sum + (version.captures ?? 0), 0);
}

/**
 * The versions that add a crawl, and those that add the snapshot of a site.
 * @param {Version[]} versions
 */
export function byKind(versions) {
  return { crawls: versions.filter((it) => !it.snapshot), snapshots: versions.filter((it) => it.snapshot) };
}

/** @param {Version[]} versions */
export function contentsInWords(versions, captures = capturesIn(byKind(versions).crawls)) {
  const { crawls, snapshots } = byKind(versions);
  return [
    crawls.length > 0 && `${counted(captures, "capture")} in ${counted(crawls.length, "crawl")}`,
    snapshots.length > 0 && `${counted(snapshots.length, "snapshot")} of a site`,
  ].filter(Boolean).join(", and ") || "Nothing yet";
}

/**
 * @param {string} id
 * @returns {Promise<Collection>} Its `versions` are one for each crawl that it has now.
 */
export async function collectionOf(id) {
  const [log, about] = await Promise.all([list(["log", id]), ask(["collections", id])]);
  const adding = new Map(log.toReversed().flatMap((version) => version.added.map((crawl) => [crawl, version])));
  const versions = about.crawls.map((crawl) => ({ ...adding.get(crawl), adds: crawl })).reverse();
  return { id, name: about.name, isOwn: about.kind === "own", versions, about };
}

/** The collections, the CIDs of the crawls that are in none, and how many pins are still on their way. */
export async function holdings() {
  const [pins, listed] = await Promise.all([list("pins"), list("collections")]);
  const complete = (kind) => pins.filter((pin) => pin.complete && pin.kind === kind);
  const collections = await Promise.all(listed.map((it) => collectionOf(it.kind === "own" ? it.name : it.version)));
  const added = new Set(collections.flatMap(({ versions }) => versions.map((version) => version.adds)));
  return {
    collections,
    crawls: complete("crawl").map((pin) => pin.cid).filter((cid) => !added.has(cid)),
    incomplete: pins.filter((pin) => !pin.complete).length,
  };
}

/**
 * All that can be compared, as values and their labels.
 * @param {Awaited<ReturnType<holdings>>} held
 * @returns {[string, string][]}
 */
export function comparable({ collections, crawls }) {
  const choicesIn = ({ id, name, versions: all }) => {
    const versions = byKind(all).crawls;
    if (versions.length <= 1) return versions.map(() => [id, name]);
    const crawl = ({ adds, time }, index) =>
      [adds, `${name}: crawl ${versions.length - index}, added ${moment(time)}`];
    return [[id, `${name}: all crawls`], ...versions.map(crawl)];
  };
  return [...collections.flatMap(choicesIn), ...crawls.map((cid) => [cid, `Crawl ${shortened(cid)}`])];
}
