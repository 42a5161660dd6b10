// The one form for the owner's token and for a reader's.

import { fill, h, literal } from "../dom.js";
import { isCid, paths } from "../paths.js";
import { account, byWayOfReplay, hasRole, signIn } from "../session.js";
import { action, actions, failure, field, heading, link, notice, region } from "../widgets.js";

/** @param {string?} next The page to return to. */
function form(next) {
  const token = /** @type {HTMLInputElement} */ (
    h("input", { type: "password", name: "token", autocomplete: "current-password", required: true }));
  const outcome = h("div");
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    fill(outcome);
    try {
      await signIn(token.value);
      location.replace(byWayOfReplay(next));
    } catch (/** @type {any} */ error) {
      const advice = "Check that you copied all of it. A reader's token may have been withdrawn.";
      const refusal = h("div", { role: "alert" }, notice("bad", "The token was not accepted", advice));
      fill(outcome, error.status === 401 ? refusal : failure(error));
      token.select();
    }
  };
  return h("form", { class: "stacked sign-in", method: "post", onsubmit },
    field("Token", token, "A reader gets it from the archive's owner, who has a token too."),
    actions(h("button", { class: "primary" }, "Sign in")),
    outcome);
}

/**
 * @param {import("../session.js").Account} signedIn
 * @param {string?} next
 */
function welcome(signedIn, next) {
  const { is_owner: isOwner, role, label, collections } = signedIn;
  /** @param {string} name */
  const item = (name) => h("li", {}, link(paths.collection(name), isCid(name) ? "A closed crawl" : literal(name)));
  return [
    notice("good", isOwner ? "You are signed in as the owner" : "You are signed in",
      isOwner ? "You can read closed collections, and upload." : ["Your token is called ", literal(label ?? ""), "."],
      !isOwner && role && `Your role is ${role}.`,
      "This lasts until you sign out or close the browser, and at most 12 hours."),
    collections.length > 0 && [
      h("h2", {}, role ? "Your collections" : "Closed collections that you can read"),
      h("ul", {}, collections.map(item)),
    ],
    actions(
      action(byWayOfReplay(next ?? "/"), next ? "Continue" : "Go to the archive", { primary: true }),
      hasRole(signedIn, "depositor") && action("/upload", "Upload a crawl")),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const next = query.get("next");
  const content = async () => {
    const signedIn = await account;
    return signedIn
      ? [heading("Signed in"), welcome(signedIn, next)]
      : [heading("Sign in", { lead: "You need this only to read a closed collection, or as staff." }), form(next)];
  };
  return region(content);
}
