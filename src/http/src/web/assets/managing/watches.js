// The pages that the server watches.

import { h, literal } from "../dom.js";
import { counted, moment, sentence } from "../format.js";
import { urlLink } from "../listing.js";
import { call, rows } from "./calls.js";
import { button, choiceField, confirmed, done, form, items, staffPage, textField } from "./forms.js";
import { paged } from "../paging.js";
import { hasRole } from "../session.js";
import { aside, empty, notice, section, table } from "../widgets.js";

/** @typedef {import("./forms.js").Act} Act */

/** @type {[string, string][]} */
const INTERVALS = [["300", "5 minutes"], ["900", "15 minutes"], ["3600", "Hour"], ["21600", "6 hours"], ["86400", "Day"], ["604800", "Week"]];
const SCOPES = { page: "Only these pages", prefix: "Also the pages in their folders", host: "Their whole sites" };

/** @param {number} seconds */
function duration(seconds) {
  /** @type {[number, string][]} */
  const units = [[86400, "day"], [3600, "hour"], [60, "minute"]];
  const [length, unit] = units.find(([it]) => seconds % it === 0) ?? [1, "second"];
  return counted(seconds / length, unit);
}

/**
 * @param {any[]} pages
 * @param {Act} act
 */
function pageTable(pages, act) {
  /** @param {string} url */
  const stop = async (url) => {
    if (!(await confirmed("Stop watching this page?", "Stop watching", [literal(url), aside("Its captures stay.")]))) return;
    act(async () => done("No longer watched", (await call("DELETE", ["watches"], { url })).warnings, literal(url)));
  };
  /** @param {any} it */
  const trouble = (it) => it.failure && h("p", { class: "state bad" }, `Failing since ${moment(it.failing_since)}. ${sentence(it.failure)}`);
  /** @type {import("../widgets.js").Column<any>[]} */
  const columns = [
    { title: "Page", kind: "main", cell: (it) => [urlLink(it.url), trouble(it), aside("Into ", literal(it.collection))] },
    { title: "Every", cell: (it) => duration(it.interval) },
    { title: "Last success", cell: (it) => (it.last_success ? moment(it.last_success) : "Not yet") },
    { title: "Last change", cell: (it) => (it.last_change ? moment(it.last_change) : "None seen") },
    { title: "Alerts to", cell: (it) => literal(it.alerts_to.join(", ") || "Nobody") },
    { title: "Change", cell: (it) => button("Stop", () => stop(it.url), it.url) },
  ];
  const failingFirst = pages.toSorted((a, b) => Number(Boolean(b.failure)) - Number(Boolean(a.failure)));
  return paged("watches", failingFirst, (some) => table(columns, some));
}

/**
 * @param {Act} act
 * @param {string?} collection
 */
function additionForm(act, collection) {
  /** @param {Record<string, string>} values */
  const add = (values) => act(async () => {
    const { added, updated, warnings } = await call("POST", ["watches"], {}, {
      urls: items(values.urls, /\n/),
      interval: Number(values.interval),
      scope: values.scope,
      collection: values.collection || undefined,
      webhook: values.webhook || undefined,
      email: items(values.email, /[\s,;]/),
    });
    const also = updated.length > 0 && `${counted(updated.length, "page")} that had a watch already got these settings.`;
    return done(`Watching ${counted(added.length + updated.length, "page")}`, warnings, also);
  });
  return form("Watch", add,
    textField("Addresses", { name: "urls", rows: 3, required: true }, "One on each line."),
    h("div", { class: "pair" },
      choiceField("Fetch at least every", "interval", INTERVALS, "3600"),
      choiceField("What to watch", "scope", SCOPES)),
    textField("Collection", { name: "collection", value: collection, placeholder: "watches" }, "Where the captures go."),
    textField("Webhook (optional)", { name: "webhook", type: "url" }, "An incoming webhook of Slack or Mattermost, or your own."),
    textField("E-mail addresses (optional)", { name: "email" }, "With commas between them."));
}

/**
 * @param {any[]} waiting
 * @param {Act} act
 */
function waitingTable(waiting, act) {
  /** @param {any} it */
  const discard = async ({ id, alerts, to }) => {
    if (!(await confirmed(`Give up ${counted(alerts, "alert")}?`, "Give them up", literal(to)))) return;
    act(async () => done(`Gave up ${counted((await call("DELETE", ["alerts", id])).alerts, "alert")}`, []));
  };
  /** @type {import("../widgets.js").Column<any>[]} */
  const columns = [
    { title: "For", kind: "main", cell: (it) => [literal(it.to), it.failure && aside(sentence(it.failure))] },
    { title: "Alerts", kind: "number", cell: (it) => it.alerts },
    { title: "Since", cell: (it) => moment(it.since) },
    { title: "Change", cell: (it) => button("Give up", () => discard(it), it.to) },
  ];
  return table(columns, waiting);
}

export function render() {
  const lead = "The archive fetches these pages again and again, and tells you when one changes or cannot be fetched.";
  return staffPage({ title: "Watches", lead, role: "curator" }, async (act, signedIn) => {
    const [pages, waiting] = await Promise.all([rows(["watches"]), hasRole(signedIn, "admin") ? rows(["alerts"]) : []]);
    const overdue = pages.filter((it) => it.overdue).length;
    return [
      overdue > 0 && notice("bad", `${counted(overdue, "page")} cannot be fetched`, "Changes there go unnoticed."),
      section("Watched pages", pages.length ? pageTable(pages, act) : empty("No page is watched yet.")),
      waiting.length > 0 && section("Alerts that are not delivered yet", waitingTable(waiting, act)),
      section("Watch more pages", additionForm(act, signedIn.collections[0])),
    ];
  });
}
