// One objective against another: the Pareto front, the trials that it beats, and those outside the
// constraints. A constrained metric can be an axis too.

import { blank, byId, choose, cssValue, h, morph } from "../dom.js";
import { query } from "../live.js";
import { valueOf } from "../study.js";
import { canvasFor, infeasible, markers, plot, resultAxis } from "./plotly.js";

const BETTER = { minimize: " (lower is better)", maximize: " (higher is better)" };

export async function drawPareto(holder, study) {
  const [x, y] = ["across", "up"].map(
    (key, index) => study.deciding.find(({ name }) => name === query().get(key)) ?? study.deciding[index] ?? study.deciding[0],
  );
  const [xOf, yOf] = [x, y].map((column) => (trial) => valueOf(trial, column));
  const placed = study.results.filter((trial) => xOf(trial) !== null && yOf(trial) !== null);
  if (!placed.length) return morph(holder, blank("Results will appear here."));
  const names = study.deciding.map(({ name }) => [name, name]);
  const isProjection = study.objectives.some((column) => column !== x && column !== y);
  const about = study.hasFront && isProjection && "The front is of all the objectives, so in these two a trial on it may look beaten.";
  morph(holder, [
    h("div", { class: "controls" },
      names.length > 2 && [choose("Across", "across", names, x.name), choose("Up", "up", names, y.name)],
      h("span", { class: "under" }, about, about && " ", "Click a trial to open it."),
    ),
    canvasFor("pareto", `Results by ${x.name} and ${y.name}`, "tall"),
  ]);
  const [xaxis, yaxis] = [[x, xOf], [y, yOf]].map(([column, of]) =>
    resultAxis(column.name, query().has("log"), [...placed.map(of), ...limitsOf(column)], BETTER[column.direction]),
  );
  const matches = study.filter();
  const dots = (name, trials, marker) => ({ ...markers(study, trials, xOf, yOf, marker, yaxis.type === "log"), name });
  const chosen = placed.filter(matches);
  const isStarred = (trial) => study.starred.has(trial.name);
  const others = chosen.filter((trial) => !trial.shortfalls.length && !isStarred(trial));
  const gold = cssValue("gold");
  const traces = [
    dots("Filtered out", placed.filter((trial) => !matches(trial)), { color: cssValue("line") }),
    dots("Infeasible", chosen.filter((t) => t.shortfalls.length), infeasible()),
    dots("Partial", others.filter((t) => t.whyPartial), { color: cssValue("other"), symbol: "diamond-open" }),
    dots(study.hasFront ? "Dominated" : "Feasible", others.filter((t) => !t.whyPartial), { color: cssValue("accent"), opacity: 0.55 }),
    study.hasFront && !isProjection && staircase(placed.filter(isStarred), x, xOf, yOf, gold),
    dots(study.hasFront ? "Pareto front" : "Best", chosen.filter(isStarred), { color: gold, symbol: "star", size: 13 }),
  ];
  await plot(byId("pareto"), traces.filter((trace) => trace && trace.x.length), {
    xaxis,
    yaxis,
    shapes: [...limitLines(x, "x", "y"), ...limitLines(y, "y", "x")],
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "reversed" },
    uirevision: [x.id, y.id, xaxis.type, yaxis.type].join(),
  });
}

/** The edge of what the front beats. A straight line would claim results that no trial has had. */
function staircase(front, x, xOf, yOf, color) {
  const sign = x.direction === "minimize" ? 1 : -1;
  const steps = front.toSorted((a, b) => sign * (xOf(a) - xOf(b)));
  const line = { shape: "hv", width: 1.5, color };
  return { mode: "lines", x: steps.map(xOf), y: steps.map(yOf), line, hoverinfo: "skip", showlegend: false };
}

const limitsOf = (column) => [column.leastAllowed, column.mostAllowed].filter((limit) => limit !== null);

const limitLines = (column, own, other) =>
  limitsOf(column).map((limit) => ({
    type: "line",
    [`${own}0`]: limit,
    [`${own}1`]: limit,
    [`${other}ref`]: "paper",
    [`${other}0`]: 0,
    [`${other}1`]: 1,
    line: { dash: "dot", width: 1, color: cssValue("bad") },
  }));
