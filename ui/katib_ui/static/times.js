// <live-time mode="ago|since|left|until" at="..."> ticks by itself, so that the server resends nothing.
// `plus` adds seconds, such as those of a trial's earlier runs.

function span(seconds) {
  for (const [large, small, units] of [[86400, 3600, "dh"], [3600, 60, "hm"], [60, 1, "ms"]]) {
    if (seconds >= large) {
      const rest = Math.floor((seconds % large) / small);
      return `${Math.floor(seconds / large)}${units[0]} ${rest}${units[1]}`;
    }
  }
  return `${Math.max(Math.floor(seconds), 0)}s`;
}

const WORDS = {
  since: span,
  until: (past) => span(-past),
  ago: (past) => (past < 60 ? "just now" : `${span(past).split(" ")[0]} ago`),
  left: (past) => (past < -1 ? `about ${span(-past)}` : past < 30 ? "almost done" : "longer than usual"),
};

class LiveTime extends HTMLElement {
  static observedAttributes = ["at", "mode", "plus"];
  #text = this.attachShadow({ mode: "open" }).appendChild(document.createElement("time"));

  attributeChangedCallback() {
    this.tick();
  }

  tick() {
    const at = new Date(this.getAttribute("at"));
    const words = WORDS[this.getAttribute("mode")]?.((Date.now() - at) / 1000 + Number(this.getAttribute("plus"))) ?? "";
    if (this.#text.textContent === words) return;
    this.#text.textContent = words;
    this.#text.title = at.toLocaleString();
  }
}

customElements.define("live-time", LiveTime);
setInterval(() => document.querySelectorAll("live-time").forEach((time) => time.tick()), 1000);
