// Loads the module of the page that the path names. Every link is an ordinary page load.

import { h } from "./dom.js";
import { account, askForAccount, showAccount, signInFrames } from "./session.js";
import { failure, heading } from "./widgets.js";

const [, first, name = ""] = location.pathname.split("/");
const page = first || "home";
const folder = ["activity", "curate", "manage", "privileged", "staff", "statistics", "watches"].includes(page) ? "managing" : "pages";
const main = document.querySelector("main");

document.body.dataset.page = page;
for (const link of document.querySelectorAll("nav a")) {
  if (link.pathname === location.pathname) link.setAttribute("aria-current", "page");
}

account.then(showAccount);
// A page that comes back from the browser's cache must not show what an earlier reader could see.
addEventListener("pageshow", async ({ persisted }) => {
  const who = async (asked) => asked.then((it) => JSON.stringify([it?.is_owner, it?.label, it?.collections]));
  if (persisted && (await who(account)) !== (await who(askForAccount()))) location.reload();
});

try {
  const [{ render }] = await Promise.all([import(`./${folder}/${page}.js`), page === "read" && signInFrames()]);
  const query = new URLSearchParams(location.search);
  main.replaceChildren(h("div", { class: "page" }, render(query, decodeURIComponent(name))));
} catch (error) {
  console.error(error);
  main.replaceChildren(heading("This page cannot be shown"), failure(error));
}
