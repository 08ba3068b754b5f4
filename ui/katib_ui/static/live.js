// Keeps a page up to date, and its state in its address.

import { byId, h, morph, on } from "./dom.js";
import { call, root } from "./server.js";

const followers = [];
let pollSeconds = Number(document.documentElement.dataset.poll);
let timer;
let refreshing = null;
let isOutdated = false;

export const query = () => new URLSearchParams(location.search);

/** Await `follower` after each refresh of the regions. */
export const follow = (follower) => followers.push(follower);

/** Each value is a text, a list of them, or empty to take the key out. */
export function setQuery(changes) {
  const next = query();
  for (const [key, values] of Object.entries(changes)) {
    next.delete(key);
    for (const value of [values].flat()) if (value) next.append(key, value);
  }
  history.replaceState(null, "", `?${next}`);
  queryChanged();
}

function queryChanged() {
  refresh(); // First, so that the server works while the plots are drawn.
  document.dispatchEvent(new Event("katib:query"));
}

export function refresh() {
  clearTimeout(timer);
  isOutdated = Boolean(refreshing);
  refreshing ??= refreshAll().then(() => {
    refreshing = null;
    if (isOutdated) refresh();
    else schedule();
  });
}

/** Ask for nothing more until the next call of `refresh`. */
export async function pause() {
  while (refreshing) await refreshing;
  clearTimeout(timer);
}

async function refreshAll() {
  try {
    await refreshRegions();
    for (const follower of followers) await follower();
    byId("outage").hidden = true;
  } catch (failure) {
    showOutage(failure);
  }
}

function schedule() {
  if (pollSeconds && !document.hidden) timer = setTimeout(refresh, 1000 * pollSeconds);
}

async function refreshRegions() {
  const regions = [...document.querySelectorAll("[data-region]")];
  const held = regions.map((region) => `${region.id}=${region.dataset.region}`).join(",");
  const asked = location.href;
  const reply = await call(asked, { headers: { "Katib-Regions": held } });
  if (!reply.regions) return location.reload(); // A proxy's own page, such as its sign-in.
  if (asked !== location.href) return;
  pollSeconds = reply.poll;
  for (const region of regions) {
    const fresh = reply.regions[region.id];
    if (!fresh || isBeingRead(region)) continue;
    const logs = [...region.querySelectorAll(".log")];
    const scrolledBack = logs.filter((log) => log.scrollHeight - log.scrollTop > log.clientHeight + 8);
    morph(region, fresh.html);
    region.dataset.region = fresh.digest;
    for (const log of region.querySelectorAll(".log")) {
      if (!scrolledBack.includes(log)) log.scrollTop = log.scrollHeight;
    }
  }
}

/** A log is one piece of text, so an update would drop a selection within it. */
function isBeingRead(region) {
  const selection = getSelection();
  const within = selection.anchorNode?.parentElement?.closest("pre");
  return !selection.isCollapsed && region.contains(within);
}

function showOutage(failure) {
  if (failure.status === undefined) console.error(failure);
  const wayOut = {
    401: h("a", { href: `${root}sign-in` }, "Sign in"),
    404: h("a", { href: root }, "All Experiments"),
  };
  const rest = wayOut[failure.status] ?? "What you see may be out of date. Trying again…";
  byId("outage").replaceChildren(failure.message, " ", rest);
  byId("outage").hidden = false;
}

on("click", "a[data-stay]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  queryChanged();
});
on("input", "[data-query]", (control) => {
  const value = control.type === "checkbox" && !control.checked ? "" : control.value;
  setQuery({ [control.dataset.query]: value, page: "" });
});
addEventListener("popstate", () => pollSeconds && queryChanged());
document.addEventListener("visibilitychange", () => pollSeconds && !document.hidden && refresh());
for (const log of document.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
schedule();
