// Who has a token, and what each may do.

import { literal } from "../dom.js";
import { day, identifier, moment } from "../format.js";
import { call, rows } from "./calls.js";
import { button, choiceField, confirmed, done, form, items, staffPage, textField } from "./forms.js";
import { paged } from "../paging.js";
import { withQuery } from "../paths.js";
import { aside, empty, link, section, table } from "../widgets.js";

/** @typedef {import("./forms.js").Act} Act */

const ROLES = {
  reader: "Reader: reads withheld content, with a reason",
  depositor: "Depositor: uploads",
  curator: "Curator: also manages collections and watches",
  admin: "Admin: does everything",
};

/**
 * @param {any[]} staff
 * @param {Act} act
 */
function staffTable(staff, act) {
  /** @param {string} name */
  const revoke = async (name) => {
    if (!(await confirmed("Revoke this token?", "Revoke it", [literal(name), aside("It stops working at once.")]))) return;
    act(async () => done("The token is revoked", [], literal((await call("DELETE", ["tokens", name])).name)));
  };
  /** @param {string?} end */
  const expiry = (end) => (end ? `${moment(end)}${new Date(end) <= new Date() ? ", so it has expired" : ""}` : "Never");
  /** @type {import("../widgets.js").Column<any>[]} */
  const columns = [
    { title: "Name", kind: "main", cell: (it) => link(withQuery("/activity", { actor: it.name }), literal(it.name)) },
    { title: "Role", cell: (it) => it.role },
    { title: "Collections", cell: (it) => literal(it.collections.join(", ") || (it.role === "admin" ? "All" : "All that are not closed")) },
    { title: "Since", cell: (it) => day(it.made) },
    { title: "Expires", cell: (it) => expiry(it.expires) },
    { title: "Change", cell: (it) => button("Revoke", () => revoke(it.name), it.name) },
  ];
  return paged("staff", staff, (some) => table(columns, some));
}

/** @param {Act} act */
function additionForm(act) {
  /** @param {Record<string, string>} values */
  const add = ({ name, role, collections, expires }) => act(async () => {
    const made = await call("POST", ["tokens"], {}, { name, role, collections: items(collections, /[\s,]/), expires: expires || undefined });
    return done("The token is made", made.warnings, identifier(made.token), ["Pass it to ", literal(made.name), " now. It is not shown again."]);
  });
  return form("Make a token", add,
    textField("Name", { name: "name", required: true }, "The activity record calls them this."),
    choiceField("Role", "role", ROLES),
    textField("Collections (optional)", { name: "collections" }, "Limits them to these, even closed ones. With commas between them."),
    textField("Expires (optional)", { name: "expires", type: "date" }, "It stops working when this day begins."));
}

export function render() {
  return staffPage({ title: "Staff", lead: "Each person or program gets a token of its own.", role: "admin" }, async (act) => {
    const staff = await rows(["tokens"]);
    return [
      section("Tokens", staff.length ? staffTable(staff, act) : empty("Only the owner has a token.")),
      section("A new token", additionForm(act)),
    ];
  });
}
