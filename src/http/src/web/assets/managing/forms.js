// The parts that the pages for staff share.

import { announce, fill, h } from "../dom.js";
import { sentence } from "../format.js";
import { withQuery } from "../paths.js";
import { account, hasRole, uploadKey } from "../session.js";
import { action, actions, failure, field, heading, notice, region } from "../widgets.js";

/** @typedef {import("../dom.js").Content} Content */
/** @typedef {(done: () => Promise<Content>) => Promise<boolean>} Act Does something, and shows what came of it. */

/** @type {[string, string, string][]} Each page's path, its label, and the least role for it. */
const PAGES = [
  ["/manage", "Collections", "curator"],
  ["/watches", "Watches", "curator"],
  ["/staff", "Staff", "admin"],
  ["/activity", "Activity", "admin"],
  ["/privileged", "Withheld content", "reader"],
];

/**
 * The node's own message, since for staff it says what to do.
 * @param {any} error
 */
function refusal(error) {
  const isExplained = [400, 403, 404, 409].includes(error.status) && error.answer?.error && !error.answer.withheld;
  return isExplained ? h("div", { role: "alert" }, notice("bad", "That was not done", sentence(error.message))) : failure(error);
}

/**
 * A page that needs a role. After each act, its content is loaded again below the outcome.
 * @param {{title: Content, kind?: string, lead?: string, role: string}} about
 * @param {(act: Act, signedIn: import("../session.js").Account) => Promise<Content>} load
 */
export function staffPage({ title, kind, lead, role }, load) {
  const [outcome, content] = [h("div", { tabindex: -1 }), h("div")].map((it) => /** @type {HTMLElement} */ (it));
  const page = async () => {
    const signedIn = await account;
    if (!signedIn?.role || !uploadKey()) {
      const address = withQuery(signedIn ? "/_logout" : "/sign-in", { next: signedIn ? null : location.pathname + location.search });
      const advice = signedIn ? "Sign out, and sign in with a token for staff." : "Sign in with your token.";
      return [notice("plain", "This page is for staff", advice), actions(action(address, signedIn ? "Sign out" : "Sign in"))];
    }
    const own = PAGES.filter(([, , least]) => hasRole(signedIn, least) && signedIn.role !== "depositor");
    const links = own.map(([href, label]) => h("a", { href, "aria-current": href === location.pathname && "true" }, label));
    const menu = h("p", { class: "links selections" }, links);
    if (!hasRole(signedIn, role) || signedIn.role === "depositor") {
      return [menu, notice("plain", "Your role does not allow this", `You are a ${signedIn.role}. Ask an admin for another token.`)];
    }
    let isBusy = false;
    /** @type {Act} */
    const act = async (done) => {
      if (isBusy) return false;
      isBusy = true;
      fill(outcome, h("p", { class: "waiting", "aria-busy": "true" }, "Working…"));
      const [said, isDone] = await done().then((it) => [it, true], (error) => [refusal(error), false]);
      // What was typed stays, unless it has been used.
      if (isDone && said) fill(content, await load(act, signedIn).catch(failure));
      fill(outcome, /** @type {Content} */ (said));
      if (said) outcome.focus();
      announce(outcome.querySelector("strong")?.textContent ?? "");
      isBusy = false;
      return Boolean(isDone);
    };
    return [menu, outcome, fill(content, await load(act, signedIn))];
  };
  return h("div", { class: "managing" }, heading(title, { kind, lead }), region(page));
}

/**
 * @param {string} label Its button's.
 * @param {(values: Record<string, string>) => unknown} submit It gets each field's text without the space around it.
 * @param {...Content} fields
 */
export function form(label, submit, ...fields) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const entries = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
    submit(Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim()])));
  };
  return h("form", { class: "stacked", method: "post", onsubmit }, fields, actions(h("button", { class: "primary" }, label)));
}

/**
 * A field of one line, or of several if it has `rows`.
 * @param {string} label
 * @param {{name: string, value?: string?, rows?: number} & Record<string, unknown>} attributes
 * @param {string} [hint]
 */
export function textField(label, { value, ...attributes }, hint) {
  const control = /** @type {HTMLInputElement} */ (h(attributes.rows ? "textarea" : "input", { autocomplete: "off", ...attributes }));
  control.value = value ?? "";
  return field(label, control, hint);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Record<string, string> | [string, string][]} options Values and their labels.
 * @param {string?} [chosen]
 */
export function choiceField(label, name, options, chosen) {
  const all = Array.isArray(options) ? options : Object.entries(options);
  const choices = all.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return field(label, /** @type {HTMLElement} */ (h("select", { name }, choices)));
}

/**
 * The items of a list that was typed with one on each line, or with commas.
 * @param {string} text
 * @param {RegExp} [separator]
 */
export function items(text, separator = /[\n,]/) {
  return text.split(separator).map((it) => it.trim()).filter(Boolean);
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {string} [subject] What it acts on, for those who cannot see its row.
 */
export function button(label, onclick, subject) {
  return h("button", { type: "button", onclick, "aria-label": subject && `${label}: ${subject}` }, label);
}

/**
 * Asks before something is done.
 * @param {string} question
 * @param {string} label That of the button that says yes.
 * @param {Content} [details]
 * @returns {Promise<boolean>}
 */
export function confirmed(question, label, details) {
  const answers = actions(h("button", { value: "no" }, "Cancel"), h("button", { value: "yes", class: "primary" }, label));
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog", { "aria-label": question }, h("h2", {}, question), details, h("form", { method: "dialog" }, answers)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/**
 * Says that something was done.
 * @param {string} title
 * @param {string[]} warnings
 * @param {...Content} details
 */
export function done(title, warnings, ...details) {
  return notice(warnings.length ? "caution" : "good", title, ...details, ...warnings.map(sentence));
}
