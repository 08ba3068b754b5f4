// The pages of one trial and of a comparison.

import "./page.js";
import "./files.js";
import { byId } from "./dom.js";
import { follow } from "./live.js";
import { drawCurves } from "./plots/curves.js";
import { Painter, onRestyle } from "./plots/painter.js";

const curves = new Painter(byId("curves"), (holder) => {
  const { namespace, objective, trials, running } = byId("facts").dataset;
  const isRunning = (name) => JSON.parse(running).includes(name);
  const shown = JSON.parse(trials).map((name) => ({ name, isRunning: isRunning(name) }));
  return drawCurves(holder, namespace, objective, shown);
});

function draw() {
  const { trials, running } = byId("facts").dataset;
  curves.show(`${trials} ${location.search} ${running !== "[]" && Date.now()}`);
}

onRestyle(draw);
follow(draw);
draw();
