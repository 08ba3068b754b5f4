// Learning curves of several trials, one plot for each metric.

import { blank, byId, cssValue, h, morph, svg } from "../dom.js";
import { query } from "../live.js";
import { api, root } from "../server.js";
import { canvasFor, countAxis, plain, plot, resultAxis } from "./plotly.js";

const HUES = 8;
const MOST_CURVES = 12;
const MOST_METRICS = 12;

// Only of trials that are at rest.
const known = new Map();

export const isAtRest = ({ state, ended }) => Boolean(ended) || state === "Paused";

async function curvesOf(namespace, trial) {
  // A paused trial may go on, and come to rest again.
  const key = `${trial.name} ${trial.state} ${trial.steps}`;
  const curves = known.get(key) ?? (await api(`trials/${namespace}/${trial.name}/curves`));
  if (isAtRest(trial) && curves.length) known.set(key, curves);
  return curves;
}

/** The selected trials, or else the best and the running ones of those that match the filters. */
export function drawStudyCurves(holder, study) {
  const picked = query().getAll("pick").flatMap((name) => study.get(name) ?? []);
  const matches = study.filter();
  const running = study.trials.filter((t) => t.state === "Running" && matches(t)).slice(0, MOST_CURVES / 2);
  const others = [...study.bestFirst(), ...study.paused, ...study.trials.filter((t) => t.ended && t.score === null)].filter(matches);
  const chosen = picked.length ? picked.slice(0, MOST_CURVES) : [...others.slice(0, Math.max(HUES - running.length, 4)), ...running];
  const about = picked.length ? "The selected trials." : "The best and the running trials. Select others in the table.";
  return drawCurves(holder, study.namespace, study.columns[0].name, chosen, about);
}

export async function drawCurves(holder, namespace, objective, trials, about = "") {
  const curves = await Promise.all(trials.map((trial) => curvesOf(namespace, trial)));
  const lines = trials.flatMap((trial, index) => {
    const style = { color: cssValue(`series-${index % HUES}`), isDashed: index >= HUES };
    return curves[index].map((curve) => ({ ...curve, trial, ...style }));
  });
  if (!lines.length) return morph(holder, blank("No metrics have been reported."));
  const byMetric = [...Map.groupBy(lines, (line) => line.metric)]
    // A single value is no curve, and the table has it.
    .filter(([metric, own]) => metric === objective || own.some((line) => line.count > 1))
    .sort(([a], [b]) => (b === objective) - (a === objective))
    .slice(0, MOST_METRICS);
  const gaps = lines.reduce((sum, line) => sum + line.notFinite, 0);
  const remarks = [
    about,
    gaps && `Left out: ${gaps} of the values, which are NaN, infinite or text.`,
    lines.some((line) => line.x.length + line.notFinite < line.count) && "Long curves show each stretch’s extremes.",
  ];
  const wantsLog = query().has("logCurves");
  const toggle = h("input", { id: "log-curves", type: "checkbox", "data-query": "logCurves", value: "1", checked: wantsLog });
  const href = (trial) => `${root}trials/${namespace}/${trial.name}`;
  const key = ({ trial, color, isDashed }) =>
    h("a", { href: href(trial) },
      svg("svg", { viewBox: "0 0 24 10" }, svg("path", { d: "M0 5h24", stroke: color, "stroke-dasharray": isDashed && "6 3" })),
      trial.name, !trial.ended && h("span", { class: "muted" }, ` ${trial.state.toLowerCase()}`));
  morph(holder, [
    h("div", { class: "controls" }, h("span", { class: "under" }, remarks.filter(Boolean).join(" ")), h("label", { class: "check" }, toggle, "Log scale")),
    h("div", { class: "plots" }, byMetric.map(([metric], index) => h("div", {}, h("h3", {}, metric), canvasFor(`curves-${index}`, `Curves of ${metric}`)))),
    trials.length > 1 && h("div", { class: "legend" }, [...Map.groupBy(lines, (line) => line.trial).values()].map(([line]) => key(line))),
  ]);
  for (const [index, [metric, ofMetric]] of byMetric.entries()) {
    const traces = ofMetric.map((line) => ({
      x: line.x,
      y: line.y,
      mode: line.x.length < 3 ? "lines+markers" : "lines",
      line: { color: line.color, width: line.x.length > 200 ? 1.2 : 2, dash: line.isDashed ? "dash" : "solid" },
      hovertemplate: `<b>${plain(line.pod || line.trial.name)}</b><br>%{y} at %{x}<extra></extra>`,
    }));
    const yaxis = resultAxis("", wantsLog, ofMetric.flatMap((line) => line.y));
    const most = Math.max(...ofMetric.map((line) => Math.max(0, ...line.x.map(Math.abs))));
    const xaxis = countAxis(ofMetric.every((line) => line.hasSteps) ? "step" : "report", most);
    await plot(byId(`curves-${index}`), traces, { xaxis, yaxis, uirevision: metric + yaxis.type });
  }
}
