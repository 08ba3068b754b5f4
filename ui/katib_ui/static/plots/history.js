// Each trial's result in order, and the best so far.

import { blank, byId, cssValue, morph } from "../dom.js";
import { query } from "../live.js";
import { canvasFor, countAxis, infeasible, markers, plot, resultAxis } from "./plotly.js";

export async function drawHistory(holder, study) {
  if (!study.results.length && !study.paused.length) return morph(holder, blank("Results will appear here."));
  morph(holder, canvasFor("history-plot", "Results by trial"));
  const sign = study.direction === "minimize" ? 1 : -1;
  const records = [];
  for (const trial of study.trials) {
    const isRecord = !records.length || sign * trial.score < sign * records.at(-1).score;
    if (trial.score !== null && !trial.shortfalls.length && trial.tier === study.topTier && isRecord) records.push(trial);
  }
  const matches = study.filter();
  const height = (trial) => trial.score ?? trial.soFar;
  const yaxis = resultAxis(study.columns[0].name, query().has("log"), [...study.results, ...study.paused].map(height));
  const dots = (trials, marker) => markers(study, trials, (t) => t.place, height, marker, yaxis.type === "log");
  const chosen = study.ranked.filter(matches);
  const gold = cssValue("gold");
  const traces = [
    dots(study.results.filter((trial) => !matches(trial)), { color: cssValue("edge"), opacity: 0.6 }),
    dots(study.results.filter((t) => t.shortfalls.length && matches(t)), infeasible()),
    dots(chosen.filter((t) => !t.whyPartial), { color: cssValue("accent"), opacity: 0.7 }),
    dots(chosen.filter((t) => t.whyPartial), { color: cssValue("other"), symbol: "diamond-open" }),
    dots(study.paused.filter(matches), { color: cssValue("rest"), symbol: "circle-open" }),
    {
      mode: "lines",
      x: [...records.map((trial) => trial.place), study.trials.at(-1).place],
      y: [...records, ...records.slice(-1)].map((trial) => trial.score),
      line: { shape: "hv", width: 2, color: gold },
      hoverinfo: "skip",
    },
    dots(study.ranked.filter((trial) => study.starred.has(trial.name)), { color: gold, symbol: "star", size: study.hasFront ? 10 : 13 }),
  ];
  const xaxis = countAxis("trial", study.trials.at(-1).place);
  const showsGoal = study.goal !== null && (yaxis.type !== "log" || study.goal > 0);
  const line = { dash: "dot", width: 1, color: cssValue("muted") };
  const goal = { type: "line", xref: "paper", x0: 0, x1: 1, y0: study.goal, y1: study.goal, line };
  const label = { text: "goal", textposition: "start" };
  await plot(byId("history-plot"), traces, { xaxis, yaxis, shapes: showsGoal ? [{ ...goal, label }] : [] });
}
