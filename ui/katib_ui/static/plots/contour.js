// The results over two parameters, with the space between the trials filled in.

import { blank, byId, choose, cssValue, h, morph } from "../dom.js";
import { query } from "../live.js";
import { valueOf } from "../study.js";
import { rampKey } from "./parallel.js";
import { canvasFor, infeasible, markers, plot, scaledAxis } from "./plotly.js";
import { ramp, rampStops, scaleOf } from "./scales.js";

const CELLS = 36;

export async function drawContour(holder, study) {
  if (study.parameters.length < 2) return morph(holder, blank("A contour takes two parameters."));
  const numbersFirst = study.parameters.toSorted((a, b) => (a.scale === "category") - (b.scale === "category"));
  const [x, y] = ["x", "y"].map((key, index) =>
    scaleOf(study.parameters.find(({ name }) => name === query().get(key)) ?? numbersFirst[index], study.ranked),
  );
  const hasValues = (trial) => [x, y].every(({ column }) => valueOf(trial, column) !== null);
  const placed = study.results.filter(study.filter()).filter(hasValues);
  const trials = placed.filter(({ shortfalls }) => !shortfalls.length);
  const crossed = placed.filter(({ shortfalls }) => shortfalls.length);
  const names = study.parameters.map(({ name }) => [name, name]);
  const about = [
    x.start || y.start ? "Dots are trials in which both are active." : "Dots are trials.",
    " The shading between them is an average of the nearest ones’ ranks.",
    crossed.length > 0 && " Crosses are infeasible, and have no rank.",
  ];
  morph(holder, [
    h("div", { class: "controls" }, choose("Across", "x", names, x.column.name), choose("Up", "y", names, y.column.name), h("span", { class: "under" }, about), rampKey(study)),
    trials.length < 4 ? blank("A contour takes four results.") : canvasFor("contour", `Results by ${x.column.name} and ${y.column.name}`, "tall"),
  ]);
  if (trials.length < 4) return;
  const grid = Array.from({ length: CELLS + 1 }, (_, index) => -0.05 + (1.1 * index) / CELLS);
  const meritAt = smoother(trials.map((trial) => [x.of(trial), y.of(trial), trial.merit]));
  const [stops, colour, line] = [rampStops(), ramp(), { color: cssValue("card"), width: 1.2 }];
  const traces = [
    {
      type: "contour",
      x: grid,
      y: grid,
      z: grid.map((up) => grid.map((across) => meritAt(across, up))),
      zmin: 0,
      zmax: 1,
      contours: { start: 0.1, end: 0.9, size: 0.1 },
      colorscale: stops.map((stop, index) => [index / (stops.length - 1), stop]),
      line: { width: 0 },
      opacity: 0.8,
      showscale: false,
      hoverinfo: "skip",
    },
    markers(study, trials, x.of, y.of, { color: (trial) => colour(trial.merit), line: trials.length > 300 ? {} : line, size: trials.length > 300 ? 3 : 9 }),
    markers(study, crossed, x.of, y.of, { ...infeasible(), color: cssValue("text"), size: 9 }),
    markers(study, trials.filter(({ name }) => study.starred.has(name)), x.of, y.of, { color: cssValue("gold"), symbol: "star", size: study.hasFront ? 12 : 18, line }),
  ];
  const [xaxis, yaxis] = [x, y].map((scale) => scaledAxis(scale, { showgrid: false, range: [-0.05, 1.05] }));
  await plot(byId("contour"), traces, { xaxis, yaxis, uirevision: `${x.column.id} ${y.column.id}` });
}

/** A mean that is weighted by nearness. Points in one cell are pooled first, to bound the work. */
function smoother(points) {
  const cells = Map.groupBy(points, ([x, y]) => `${Math.round(x * CELLS)} ${Math.round(y * CELLS)}`);
  const mean = (group, part) => group.reduce((sum, point) => sum + point[part], 0) / group.length;
  const pooled = [...cells.values()].map((group) => [mean(group, 0), mean(group, 1), mean(group, 2), group.length]);
  const softness = Math.max(1 / points.length, 0.004);
  return (across, up) => {
    let [sum, weights] = [0, 0];
    for (const [x, y, merit, count] of pooled) {
      const weight = count / ((x - across) ** 2 + (y - up) ** 2 + softness) ** 3;
      sum += weight * merit;
      weights += weight;
    }
    return sum / weights;
  };
}
