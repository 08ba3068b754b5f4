// Building elements. Strings become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== false && child != null));
  return element;
}

export const h = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Make `parent` hold `content` by the smallest edit, which keeps focus, scroll and selection. */
export function morph(parent, content) {
  if (typeof content !== "string") content = h("div", {}, content).childNodes;
  Idiomorph.morph(parent, typeof content === "string" ? content : [...content], {
    morphStyle: "innerHTML",
    ignoreActiveValue: true,
    callbacks: {
      beforeAttributeUpdated: (name, node) => !(name === "open" && node.matches("details")),
      beforeNodeMorphed: (node) => !node.matches?.("[data-keep]"),
    },
  });
}

export const cssValue = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

let toastTimer;

export function toast(message) {
  byId("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 1500 + 60 * message.length);
}

/** Call `handler` for each such event within an element that matches `selector`. */
export function on(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  });
}

/** A drop-down that is kept in the page's address under `key`. */
export const choose = (label, key, options, current) =>
  h(
    "label",
    { class: "choose" },
    label,
    h(
      "select",
      { "data-query": key, id: `choose-${key}` },
      options.map(([value, text]) => h("option", { value, selected: value === current }, text)),
    ),
  );

export const blank = (message) => h("p", { class: "blank" }, message);
