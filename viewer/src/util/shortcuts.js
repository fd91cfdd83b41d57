// Keys that work in every view.

import { isTyped } from "./dom.js";

/** @type {Map<string, () => void>} */
const commands = new Map();

/** @param {string} key The character typed, after `Ctrl+` if it goes with Control or Command. @param {() => void} command */
export function addShortcut(key, command) {
  commands.set(key, command);
}

addEventListener("keydown", (event) => {
  const isChord = event.ctrlKey || event.metaKey;
  const command = commands.get(`${isChord ? "Ctrl+" : ""}${event.key.toLowerCase()}`);
  if (!command || event.altKey || (isChord ? document.querySelector("dialog[open]") : isTyped(event))) return;
  event.preventDefault();
  command();
});
