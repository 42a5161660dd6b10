// Loads the module of the page that the path names. Every link is an ordinary page load.

import { h } from "./dom.js";
import { failure, heading } from "./widgets.js";

const [, first, name = ""] = location.pathname.split("/");
const page = first || "home";
const main = document.querySelector("main");

document.body.dataset.page = page;
for (const link of document.querySelectorAll("nav a")) {
  if (link.pathname === location.pathname) link.setAttribute("aria-current", "page");
}

try {
  const { render } = await import(`./pages/${page}.js`);
  const query = new URLSearchParams(location.search);
  main.replaceChildren(h("div", { class: "page" }, render(query, decodeURIComponent(name))));
} catch (error) {
  main.replaceChildren(heading("This page cannot be shown"), failure(error));
}
