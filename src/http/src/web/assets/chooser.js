// Choosing files by dropping them. The file inputs inside do the same for keyboards and phones.

import { h } from "./dom.js";

/**
 * @param {HTMLInputElement} input
 * @param {File[]} files
 */
export function choose(input, files) {
  const transfer = new DataTransfer();
  for (const file of files) transfer.items.add(file);
  input.files = transfer.files;
}

/**
 * It takes drops anywhere on the page, since a near miss would open the file in the browser.
 * @param {string} invitation
 * @param {(files: File[]) => void} onFiles
 * @param {...import("./dom.js").Content} inputs
 */
export function dropZone(invitation, onFiles, ...inputs) {
  const zone = h("div", { class: "drop" }, h("p", {}, invitation), h("div", { class: "pair" }, inputs));
  const onDrag = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.toggle("ready", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) onFiles([...event.dataTransfer.files]);
  };
  for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag);
  return zone;
}
