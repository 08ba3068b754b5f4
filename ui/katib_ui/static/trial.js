// The pages of one trial and of a comparison.

import "./page.js";
import "./files.js";
import { byId } from "./dom.js";
import { follow } from "./live.js";
import { drawCurves, isAtRest } from "./plots/curves.js";
import { Painter, onRestyle } from "./plots/painter.js";

const curves = new Painter(byId("curves"), (holder) => {
  const { namespace, objective, trials } = byId("facts").dataset;
  return drawCurves(holder, namespace, objective, JSON.parse(trials));
});

function draw() {
  const { trials } = byId("facts").dataset;
  curves.show(`${trials} ${location.search} ${!JSON.parse(trials).every(isAtRest) && Date.now()}`);
}

onRestyle(draw);
follow(draw);
draw();
