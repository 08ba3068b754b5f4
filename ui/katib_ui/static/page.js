// What every page does.

import "./times.js";
import { byId, h, on, toast } from "./dom.js";
import { pause, refresh } from "./live.js";
import { call, root } from "./server.js";

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Over plain HTTP there is only the old way.
    const focused = document.activeElement;
    const holder = document.body.appendChild(h("textarea", { class: "unseen" }, text));
    holder.select();
    const isCopied = document.execCommand("copy");
    holder.remove();
    focused.focus();
    if (!isCopied) return toast("The browser does not allow copying here.");
  }
  toast("Copied");
}

on("click", "[data-copy]", (button) => copy(button.dataset.copy));
on("click", "[data-copy-from]", (button) => copy(byId(button.dataset.copyFrom).textContent));

on("submit", "#sign-in", async (form, event) => {
  event.preventDefault();
  try {
    await call(`${root}session`, { method: "POST", body: { token: form.token.value } });
    if (location.pathname === root || location.pathname.endsWith("/sign-in")) location.replace(root);
    else location.reload();
  } catch (failure) {
    form.querySelector(".problem").textContent = failure.message;
  }
});

on("click", "#sign-out", async () => {
  pause(); // Not awaited: a slow refresh must not keep the user signed in.
  try {
    await call(`${root}session`, { method: "DELETE" });
    location.assign(`${root}sign-in`);
  } catch (failure) {
    toast(failure.message);
    refresh();
  }
});

byId("controls").disabled = false;
document.querySelector("[autofocus]")?.focus();
