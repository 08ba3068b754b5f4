// The card of a trial's files. On a cluster it waits for a click, since each look starts a pod.

import { byId, h, morph, on } from "./dom.js";
import { follow } from "./live.js";
import { api } from "./server.js";

const MOST_SHOWN = 200;
const card = byId("files");
const downloadLink = (path) => `${card.dataset.name}/download?${new URLSearchParams({ path })}`;

function sizeOf(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  const unit = ["bytes", "kB", "MB", "GB", "TB"][power];
  return `${(bytes / 1000 ** power).toFixed(power && 1)} ${unit}`;
}

function row({ path, size, link }) {
  const name = link === null ? h("a", { href: downloadLink(path) }, path) : `${path} → ${link}`;
  return h("li", {}, h("span", {}, name), h("span", { class: "muted" }, link === null ? sizeOf(size) : "link"));
}

async function list() {
  let files = [];
  let notes;
  try {
    ({ files, notes } = await api(`trials/${card.dataset.namespace}/${card.dataset.name}/files`));
  } catch (failure) {
    notes = [failure.message];
  }
  if (files.length > MOST_SHOWN) notes.push(`These are the first ${MOST_SHOWN} of ${files.length} files.`);
  byId("download-all").hidden = !files.length;
  morph(byId("file-list"), [
    ...notes.map((note) => h("p", { class: "muted lines" }, note)),
    files.length > 0 && h("ul", { class: "files" }, files.slice(0, MOST_SHOWN).map(row)),
  ]);
}

on("click", "#list-files", async (button) => {
  button.disabled = true;
  morph(byId("file-list"), [h("p", { class: "muted" }, "Starting a pod to read the store…")]);
  await list();
  button.disabled = false;
});

if (card?.dataset.live) {
  follow(list);
  list();
}
