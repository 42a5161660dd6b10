// Who did what and when.

import { h, literal, prose } from "../dom.js";
import { moment, sentence, shortIdentifier } from "../format.js";
import { call } from "./calls.js";
import { choiceField, staffPage, textField } from "./forms.js";
import { cursorPager } from "../paging.js";
import { isCid, paths } from "../paths.js";
import { empty, link, notice, table } from "../widgets.js";

const ACTIONS = {
  "": "Everything",
  "put": "Puts",
  "collection": "Changes of collections",
  "access": "Access rules",
  "erase": "Erasures",
  "token": "Tokens",
  "privileged": "Reads of withheld content",
  "watch": "Watches",
  "pin": "Pins",
};

/** @param {{action: string, target: string}} entry */
function target({ action, target: name }) {
  if (!isCid(name)) return literal(name, 200);
  return action === "put" ? link(paths.collection(name), shortIdentifier(name)) : h("code", {}, name);
}

/** @type {import("../widgets.js").Column<any>[]} */
const COLUMNS = [
  { title: "When", kind: "main", cell: (it) => [moment(it.time), it.altered && h("p", { class: "state bad" }, "This entry was altered.")] },
  { title: "Entry", kind: "number", cell: (it) => it.sequence },
  { title: "Who", cell: (it) => literal(it.actor) },
  { title: "Did", cell: (it) => it.action },
  { title: "To", cell: (it) => target(it) },
  { title: "Details", cell: (it) => it.detail && prose(it.detail) },
];

/** @param {URLSearchParams} query */
export function render(query) {
  const [actor, action, from, to, before] = ["actor", "action", "from", "to", "before"].map((name) => query.get(name)?.trim());
  const lead = "The latest first. To see what the server did by itself, ask for “watch” or “server”. Each entry has the hash of the one before it, so that a check notices any change.";
  return staffPage({ title: "Activity", lead, role: "admin" }, async () => {
    const { entries, next, problems } = await call("GET", ["activity"], { actor, action, from, to, before, people: !actor });
    return [
      h("form", { class: "inline", action: "/activity" },
        textField("Who", { name: "actor", value: actor, placeholder: "All people" }),
        choiceField("What", "action", ACTIONS, action),
        textField("From", { name: "from", type: "date", value: from }),
        textField("Up to", { name: "to", type: "date", value: to }),
        h("button", { class: "primary" }, "Show")),
      problems.map((/** @type {string} */ it) => notice("bad", "The record is not whole", sentence(it))),
      entries.length ? table(COLUMNS, entries) : empty("Nothing like that is recorded."),
      cursorPager("before", next),
    ];
  });
}
