// The buttons that change an Experiment.

import { byId, on, toast } from "./dom.js";
import { pause, refresh } from "./live.js";
import { api, root } from "./server.js";

const path = () => byId("facts").dataset.api;
const facts = () => JSON.parse(byId("facts").dataset.facts);

const CONFIRMED = {
  "stop-dialog": () => api(`${path()}/stop`, { method: "POST" }),
  async "delete-dialog"() {
    await pause();
    await api(path(), { method: "DELETE" });
    location.assign(root);
    await new Promise(() => {}); // A refresh would only find it gone.
  },
  "budget-dialog"(form) {
    const changed = [...form.querySelectorAll("input")].filter((i) => i.value !== i.defaultValue);
    const counts = changed.map((input) => [input.name, input.value ? input.valueAsNumber : null]);
    const [route, method] = facts().ended ? ["resume", "POST"] : ["budget", "PATCH"];
    return api(`${path()}/${route}`, { method, body: Object.fromEntries(counts) });
  },
};

on("click", "[data-post]", async (button) => {
  try {
    await api(`${path()}/${button.dataset.post}`, { method: "POST" });
    refresh();
  } catch (failure) {
    toast(failure.message);
  }
});

on("click", "[data-open]", (button) => {
  const dialog = byId(button.dataset.open);
  for (const input of dialog.querySelectorAll("input")) {
    input.value = input.defaultValue = facts()[input.name] ?? "";
  }
  dialog.querySelector(".problem").textContent = "";
  dialog.showModal();
});

on("click", "[data-close]", (button) => button.closest("dialog").close());

on("submit", "dialog form", async (form, event) => {
  event.preventDefault();
  const button = form.querySelector(".primary");
  const dialog = form.closest("dialog");
  button.disabled = true;
  try {
    await CONFIRMED[dialog.id](form);
    dialog.close();
  } catch (failure) {
    form.querySelector(".problem").textContent = failure.message;
  }
  button.disabled = false;
  refresh();
});
