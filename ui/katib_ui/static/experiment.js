// The page of one Experiment.

import "./actions.js";
import "./page.js";
import { byId, on } from "./dom.js";
import { follow, query, refresh, setQuery } from "./live.js";
import { drawContour } from "./plots/contour.js";
import { drawStudyCurves } from "./plots/curves.js";
import { drawHistory } from "./plots/history.js";
import { Painter, onRestyle } from "./plots/painter.js";
import { drawParallel } from "./plots/parallel.js";
import { drawParameters } from "./plots/parameters.js";
import { drawPareto } from "./plots/pareto.js";
import { drawTimeline } from "./plots/timeline.js";
import { Study } from "./study.js";

const study = new Study();
const painter = (id, draw) => new Painter(byId(id), (holder) => draw(holder, study));
const history = painter("history", drawHistory);
const drawings = {
  pareto: drawPareto,
  parallel: drawParallel,
  curves: drawStudyCurves,
  parameters: drawParameters,
  contour: drawContour,
  timeline: drawTimeline,
};
// Those that this Experiment's page has, the default first.
const names = [...document.querySelectorAll("[data-view]")].map(({ dataset }) => dataset.view);
const views = new Map(names.map((name) => [name, painter(`view-${name}`, drawings[name])]));
let updates = 0;

function draw() {
  const asked = query().get("view");
  const view = views.has(asked) || asked === "yaml" ? asked : names[0];
  for (const [name, { holder }] of views) holder.hidden = name !== view;
  document.querySelector('[data-query="log"]').checked = query().has("log");
  if (!study.version) return;
  const drawn = query();
  for (const key of ["sort", "page", "size"]) drawn.delete(key);
  const version = `${study.version} ${drawn}`;
  // These move on while a trial runs, even though the Trial itself does not change.
  const isMoving = ["curves", "timeline"].includes(view) && study.trials.some(({ ended }) => !ended);
  views.get(view)?.show(`${version} ${isMoving && updates}`);
  history.show(version);
}

async function update() {
  await study.update();
  updates += 1;
  draw();
}

on("change", "[data-pick]", (box) => {
  const others = query().getAll("pick").filter((name) => name !== box.dataset.pick);
  setQuery({ pick: box.checked ? [...others, box.dataset.pick] : others });
});
onRestyle(draw);
follow(update);
update().catch(refresh);
