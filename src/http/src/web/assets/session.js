// Who is signed in. The session's cookie is out of any script's reach, and the token is kept nowhere.

import { Refusal, unreachable } from "./api.js";
import { fill, h, prose } from "./dom.js";
import { withQuery } from "./paths.js";

/**
 * @typedef {{is_owner: boolean, role: string?, label: string?, collections: string[], frame_login: string?}} Account
 */

const SESSION = "/_session";
/** It is of no use without the session's cookie, so it may outlast the session. */
const UPLOAD_KEY = "upload-key";

/** @type {string?} For a browser that forbids storage. */
let ownUploadKey = null;

/** @returns {Promise<Account?>} */
export async function askForAccount() {
  // The open part of the archive can be read without an answer.
  return fetch(SESSION).then((it) => (it.ok ? it.json() : null)).catch(() => null);
}

/** Who is signed in, as far as this page knows. */
export let account = askForAccount();

/**
 * Shows it at the top of the page.
 * @param {Account?} signedIn
 */
export function showAccount(signedIn) {
  const next = () => (location.pathname === "/sign-in" ? null : location.pathname + location.search);
  // Lists change the address without loading a page.
  const aim = (/** @type {any} */ { currentTarget }) => void (currentTarget.href = withQuery("/sign-in", { next: next() }));
  const name = signedIn?.is_owner ? "the owner" : prose(signedIn?.label ?? "");
  const links = signedIn
    ? [h("a", { href: "/sign-in" }, "Signed in as ", name), h("a", { href: "/_logout" }, "Sign out")]
    : h("a", { href: withQuery("/sign-in", { next: next() }), onclick: aim }, "Sign in");
  for (const place of document.querySelectorAll(".account")) fill(place, links);
  document.querySelector("nav .manage")?.remove();
  if (!signedIn?.role || signedIn.role === "depositor") return;
  const current = location.pathname === "/manage" && "page";
  document.querySelector(".masthead nav")?.append(h("a", { class: "manage", href: "/manage", "aria-current": current }, "Manage"));
}

/**
 * Whether someone has at least this role.
 * @param {Account?} signedIn
 * @param {string} role
 */
export function hasRole(signedIn, role) {
  const roles = ["reader", "depositor", "curator", "admin"];
  return roles.indexOf(signedIn?.role ?? "") >= roles.indexOf(role);
}

/**
 * @param {string} token The owner's, a reader's, or that of a member of staff.
 * @returns {Promise<Account>}
 */
export async function signIn(token) {
  // A header can hold no other characters, and no token has them.
  const headers = { authorization: `Bearer ${token.trim().replace(/[^!-~]/gu, "?")}` };
  const response = await fetch(SESSION, { method: "POST", headers }).catch(unreachable);
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => null));
  const { upload_key: key, ...signedIn } = await response.json();
  ownUploadKey = key;
  try {
    localStorage.setItem(UPLOAD_KEY, key ?? "");
  } catch {
    // Another page then asks for the token before an upload.
  }
  account = Promise.resolve(signedIn);
  showAccount(signedIn);
  return signedIn;
}

/** What a session needs to change anything. */
export function uploadKey() {
  try {
    return localStorage.getItem(UPLOAD_KEY) || ownUploadKey;
  } catch {
    return ownUploadKey;
  }
}

/**
 * An address that leads to a page of the interface, and on its way gives the session to replay.
 * @param {string?} page
 */
export function byWayOfReplay(page) {
  return withQuery("/_login", { next: page });
}

/** A browser keeps a frame's cookies apart from a tab's, so frames get the session by themselves. */
export async function signInFrames() {
  const src = (await account)?.frame_login;
  if (!src) return;
  const frame = h("iframe", { src, hidden: true, title: "Signing in" });
  await new Promise((resolve) => {
    frame.addEventListener("load", resolve);
    document.body.append(frame);
  });
  frame.remove();
}
