// Opens files that are chosen, or dropped on the page. They are sent to the server, which reads them as one trace.

import { Server } from "../data/source.js";
import { button, byId, input } from "../util/dom.js";
import { formatBytes } from "../util/format.js";
import { addShortcut } from "../util/shortcuts.js";
import { openDialog, Outcome } from "./dialog.js";

export function mountOpening() {
  const picker = input("file", "Traces", { multiple: true });
  picker.addEventListener("change", () => {
    open([...(picker.files ?? [])]);
    picker.value = "";
  });
  byId("commands").prepend(button("", "Open", () => picker.click()));
  addShortcut("Ctrl+o", () => picker.click());

  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    byId("drop").hidden = false;
  });
  byId("drop").addEventListener("dragleave", () => (byId("drop").hidden = true));
  addEventListener("drop", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    byId("drop").hidden = true;
    open([...event.dataTransfer.files]);
  });
}

/** @param {File[]} files */
function open(files) {
  if (files.length === 0) return;
  const { body, signal } = openDialog(
    "opening",
    `Opening ${files[0].name}${files.length > 1 ? ` and ${files.length - 1} more` : ""}`,
  );
  const outcome = new Outcome();
  const total = files.reduce((sum, { size }) => sum + size, 0);
  const onProgress = (/** @type {number} */ sent) =>
    outcome.progress(`${formatBytes(sent)} of ${formatBytes(total)} sent`, sent / (total || 1));
  body.append(outcome.node);
  void outcome.during("Sending", body, async () => {
    location.hash = `trace=${(await Server.upload(files, onProgress, signal)).id}`;
    return "Sent";
  });
}
