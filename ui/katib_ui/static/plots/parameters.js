// How much each parameter matters, and the results along each of them.

import { blank, byId, cssValue, h, morph } from "../dom.js";
import { query } from "../live.js";
import { api } from "../server.js";
import { rampKey } from "./parallel.js";
import { canvasFor, infeasible, markers, plot, resultAxis, scaledAxis } from "./plotly.js";
import { ramp, scaleOf } from "./scales.js";

const MOST_SLICES = 24;

export async function drawParameters(holder, study) {
  if (!study.results.length) return morph(holder, blank("Results will appear here."));
  const columns = study.parameters.slice(0, MOST_SLICES);
  const objective = study.columns[0].name;
  morph(holder, h("div", { class: "insight" },
    h("div", {}, h("h2", {}, study.hasFront ? `Importance for ${objective}` : "Importance"), h("div", { id: "importance", "data-keep": "", "aria-busy": "true" })),
    h("div", {},
      h("div", { class: "controls" }, h("h2", { class: "grow" }, "Slices"), rampKey(study)),
      h("div", { class: "plots small" }, columns.map(({ name }, index) => canvasFor(`slice-${index}`, `${objective} by ${name}`))),
    ),
  ));
  await Promise.all([drawSlices(study, columns), drawImportance(study)]);
}

async function drawSlices(study, columns) {
  const [matches, colour] = [study.filter(), ramp()];
  const scores = study.results.map((trial) => trial.score);
  for (const [index, column] of columns.entries()) {
    const scale = scaleOf(column, study.results);
    const yaxis = resultAxis(study.columns[0].name, query().has("log"), scores);
    // Spread a category's trials sideways, each always to the same spot.
    const spread = (trial) => (scale.names ? (((trial.place * 0.618) % 1) - 0.5) * (0.4 / scale.names.length) : 0);
    const placed = study.results.filter((trial) => scale.of(trial) !== null);
    const dots = (trials, marker) => markers(study, trials, (t) => scale.of(t) + spread(t), (t) => t.score, marker, yaxis.type === "log");
    const chosen = placed.filter(matches);
    const traces = [
      dots(placed.filter((t) => !matches(t)), { color: cssValue("line") }),
      dots(chosen.filter((t) => t.shortfalls.length), infeasible()),
      dots(chosen.filter((t) => !t.shortfalls.length), { color: (t) => colour(t.merit) }),
    ];
    const divider = { type: "line", yref: "paper", y0: 0, y1: 1, x0: scale.start / 2, x1: scale.start / 2, line: { width: 1, color: cssValue("edge") } };
    await plot(byId(`slice-${index}`), traces, { xaxis: scaledAxis(scale, { showgrid: false }), yaxis, shapes: scale.start ? [divider] : [] });
  }
}

async function drawImportance(study) {
  const { shares, trials, fit, note } = await api(`${study.path}/importance`);
  const bars = Object.entries(shares).sort(([, a], [, b]) => b - a).flatMap(([name, share]) => [
    h("span", {}, name),
    h("span", { class: "number strong" }, `${Math.round(100 * share)}%`),
    h("div", { class: "bar" }, h("span", { style: `width: ${100 * share}%` })),
  ]);
  const method = fit !== null && `By a random forest on the ranks of ${trials} results, with an out-of-bag R² of ${fit.toFixed(2)}.`;
  byId("importance").removeAttribute("aria-busy");
  byId("importance").replaceChildren(
    h("div", { class: "shares" }, bars),
    h("p", { class: fit === null ? "muted" : "problem warning" }, note),
    h("p", { class: "under" }, method, method && study.parameters.some(({ when }) => when) && " A parameter counts only while it is active."),
  );
}
