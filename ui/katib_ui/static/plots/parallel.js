// Parallel coordinates: lines on a canvas, under SVG axes that a pointer or the keyboard can brush.
// plotly's own needs WebGL and has no log axes.

import { blank, byId, cssValue, h, morph, on, svg } from "../dom.js";
import { query, setQuery } from "../live.js";
import { bounds } from "../study.js";
import { clipped, ramp, scaleOf, short } from "./scales.js";

const MARGIN = { top: 36, bottom: 12, left: 72, right: 56 };
const LEAST_GAP = 96;
const MOST_LINES = 600;
const KEY_STEPS = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 5, PageDown: -5 };

// What is on show: the study, its scales, and where they lie.
let shown;
// While a pointer is down: the axis, where it began, and the filters as they would now be.
let drag;

export const rampKey = (study) =>
  h("span", { class: "choose" }, "worst", h("i", { class: "ramp" }), study.hasFront ? `best ${clipped(study.columns[0].name, 24)}` : "best");

export function drawParallel(holder, study) {
  if (!study.trials.length) return morph(holder, blank("Trials will appear here."));
  if (drag) return;
  const others = study.columns.filter((column) => !study.deciding.includes(column) && !column.isUnlisted);
  const scales = [...others, ...study.deciding.toReversed()].map((column) =>
    scaleOf(column, study.trials, { wantsLog: column.id === "objective" && query().has("log"), inactive: -0.16 }),
  );
  const room = holder.clientWidth - 2 * parseFloat(getComputedStyle(holder).paddingLeft);
  const sides = MARGIN.left + MARGIN.right;
  const gap = Math.max((room - sides) / Math.max(scales.length - 1, 1), LEAST_GAP);
  const width = Math.floor(sides + gap * Math.max(scales.length - 1, 1));
  const advice = "Drag along an axis to filter the trials, and click it to clear. Keys: Tab to an axis, then the arrows, or Esc.";
  const crowd = study.trials.length > MOST_LINES ? ` Of more than ${MOST_LINES} lines, the best and a sample are drawn.` : "";
  morph(holder, [
    h("div", { class: "controls" }, h("span", { class: "under" }, advice, crowd), rampKey(study)),
    h("div", { class: "scroll" }, h("div", { id: "parallel", class: "parallel", "data-keep": "" }, h("canvas"), svg("svg"))),
  ]);
  const frame = byId("parallel");
  frame.style.width = `${width}px`;
  const lowest = Math.min(...scales.map(({ start }) => start));
  const length = (frame.clientHeight - MARGIN.top - MARGIN.bottom) / (1 - lowest);
  const x = (index) => MARGIN.left + index * gap;
  const y = (place) => MARGIN.top + (1 - place) * length;
  shown = { study, scales, frame, length, gap, x, y };
  paint(query().getAll("where"));
}

function paint(where) {
  const { study, scales, frame } = shown;
  const canvas = frame.querySelector("canvas");
  canvas.width = frame.clientWidth * devicePixelRatio;
  canvas.height = frame.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const stroke = (trial, colour, alpha, width = 1) => {
    Object.assign(pen, { strokeStyle: colour, globalAlpha: alpha, lineWidth: width });
    pen.stroke(new Path2D(pathOf(trial)));
  };
  const matches = study.filter(where);
  const isRanked = (trial) => trial.score !== null && !trial.shortfalls.length;
  const all = [...study.bestFirst(), ...study.trials.filter((trial) => trial.score === null)];
  const [colour, grey, faint] = [ramp(), cssValue("muted"), cssValue("edge")];
  for (const trial of sample(all.filter((t) => !matches(t)), MOST_LINES / 5)) stroke(trial, faint, 0.25);
  const chosen = sample(all.filter(matches), MOST_LINES);
  const alpha = Math.max(Math.min(8 / Math.sqrt(chosen.length), 0.9), 0.3);
  for (const trial of chosen.reverse()) {
    pen.setLineDash(!isRanked(trial) && chosen.length < 300 ? [3, 4] : []);
    if (!isRanked(trial)) stroke(trial, grey, alpha * 0.6);
    else if (study.starred.has(trial.name)) stroke(trial, colour(trial.merit), 1, study.hasFront ? 2.4 : 3);
    else stroke(trial, colour(trial.merit), alpha, chosen.length < 300 ? 1.4 : 1);
  }
  const axes = scales.map((scale, index) => axisOf(scale, index, extentOf(scale, where)));
  const layer = frame.querySelector("svg");
  const focused = layer.contains(document.activeElement) && document.activeElement.id;
  layer.replaceChildren(svg("path", { class: "traced" }), ...axes);
  if (focused) byId(focused).focus({ preventScroll: true });
}

function sample(bestFirst, most) {
  const every = Math.ceil(bestFirst.length / most);
  return bestFirst.filter((_, index) => index < most / 6 || index % every === 0);
}

function pathOf(trial) {
  const { scales, x, y } = shown;
  const step = (place, index, all) =>
    place === null ? "" : `${index && all[index - 1] !== null ? "L" : "M"}${x(index)} ${y(place)}`;
  return scales.map((scale) => scale.of(trial)).map(step).join("");
}

/** The stretch of an axis that the filters leave, or null for all of it. */
function extentOf(scale, where) {
  const texts = shown.study.clauses(where).filter(({ column }) => column.id === scale.column.id).map(({ text }) => text);
  if (!texts.length) return null;
  const half = scale.names ? 0.5 / scale.names.length : 0;
  const within = (value) => scale.place(Math.min(Math.max(value, scale.low), scale.high));
  const places = scale.names ? texts.map(scale.place) : texts.flatMap(bounds).map(within);
  return [Math.max(Math.min(...places) - half, 0), Math.min(Math.max(...places) + half, 1)];
}

function axisOf(scale, index, extent) {
  const { x, y, length, gap } = shown;
  const { name } = scale.column;
  const [low, high] = extent ?? [0, 1];
  const handle = (place, end) =>
    svg("rect", {
      id: `handle-${index}-${end}`,
      class: "handle",
      x: -9, y: y(place) - 2, width: 18, height: 4, rx: 2,
      tabindex: 0,
      role: "slider",
      "data-end": end,
      "aria-label": `${end ? "Highest" : "Lowest"} ${name}`,
      "aria-orientation": "vertical",
      "aria-valuenow": Math.round(100 * place),
      "aria-valuetext": scale.names
        ? scale.names[Math.max(Math.round(place * scale.names.length) - end, 0)]
        : short(scale.at(place)),
    });
  const title = clipped(name, Math.min(Math.floor(gap / 16), 9) * 2) + (scale.isLog ? " (log)" : "");
  return svg(
    "g",
    { transform: `translate(${x(index)})`, "data-axis": index, "data-column": scale.column.id, class: extent && "brushed" },
    svg("title", {}, name, scale.column.when && `, active only when ${scale.column.when}`),
    svg("text", { class: "name", y: 18, "text-anchor": "middle" }, title),
    svg("path", { class: "spine", d: `M0 ${y(0)}V${y(1)}${scale.ticks.map(([p]) => `M0 ${y(p)}h-4`).join("")}` }),
    svg("rect", { class: "grip", x: -18, y: y(1) - 8, width: 36, height: length + 16, rx: 6 }),
    extent && svg("rect", { class: "brush", x: -7, y: y(high), width: 14, height: y(low) - y(high) }),
    scale.ticks.map(([place, label]) => svg("text", { x: -10, y: y(place) + 4, "text-anchor": "end" }, index ? label : clipped(label, 10))),
    handle(low, 0),
    handle(high, 1),
  );
}

/** The address's filters, with this axis held to `extent`. */
function whereWith(scale, extent) {
  const { id } = scale.column;
  const others = shown.study.clauses().filter(({ column }) => column.id !== id).map(({ clause }) => clause);
  if (!extent) return others;
  const [low, high] = extent;
  if (scale.names) {
    const names = scale.names.filter((name) => low <= scale.place(name) && scale.place(name) <= high);
    return [...others, ...names.slice(0, 50).map((name) => `${id}:${name}`)];
  }
  // As many digits as a pixel is worth. An end that is reached stays open, for results to come.
  const rounded = (place) => {
    const value = scale.at(place);
    const pixel = Math.abs(scale.at(place + 0.004) - value);
    const digits = Math.ceil(Math.log10(Math.abs(value) / pixel)) + 1;
    return Number(value.toPrecision(Math.min(Math.max(digits || 1, 1), 17)));
  };
  const range = `${low > 0.002 ? rounded(low) : ""}..${high < 0.998 ? rounded(high) : ""}`;
  return range === ".." ? others : [...others, `${id}:${range}`];
}

const scaleAt = (element) => shown.scales[element.closest("[data-axis]").dataset.axis];
const clamp = (place) => Math.min(Math.max(place, 0), 1);
const placeOf = (event) => clamp(1 - (event.clientY - shown.frame.getBoundingClientRect().top - MARGIN.top) / shown.length);

on("pointerdown", "#parallel .grip", (grip, event) => {
  const [scale, start] = [scaleAt(grip), placeOf(event)];
  const extent = extentOf(scale, query().getAll("where"));
  const half = scale.names ? 0.5 / scale.names.length : 0;
  // A click clears a brush, or else picks the category under it.
  const where = whereWith(scale, half && !extent ? [start - half, start + half] : null);
  drag = { scale, start, where, moved: extent && extent[0] < start && start < extent[1] && extent };
  shown.frame.setPointerCapture(event.pointerId);
});

on("pointermove", "#parallel", (_, event) => {
  const shift = drag && placeOf(event) - drag.start;
  if (!drag || Math.abs(shift) < 0.01) return;
  const extent = drag.moved ? drag.moved.map((end) => clamp(end + shift)) : [drag.start, drag.start + shift];
  drag.where = whereWith(drag.scale, extent.sort((a, b) => a - b));
  paint(drag.where);
});

for (const type of ["pointerup", "pointercancel"]) {
  on(type, "#parallel", () => {
    if (!drag) return;
    const { where } = drag;
    drag = null;
    setQuery({ where, page: "" });
  });
}

on("keydown", "#parallel .handle", (handle, event) => {
  const scale = scaleAt(handle);
  let extent = null;
  if (event.key in KEY_STEPS) {
    const end = Number(handle.dataset.end);
    const step = scale.names ? 1 / scale.names.length : 0.05;
    extent = extentOf(scale, query().getAll("where")) ?? [0, 1];
    const moved = clamp(extent[end] + KEY_STEPS[event.key] * step);
    extent[end] = end ? Math.max(moved, extent[0] + step) : Math.min(moved, extent[1] - step);
  } else if (event.key !== "Escape") return;
  event.preventDefault();
  setQuery({ where: whereWith(scale, extent), page: "" });
});

// Pointing at a row of the table traces its line.
for (const type of ["pointerover", "focusin"]) {
  on(type, "body", (_, { target }) => {
    const trial = shown?.study.get(target.closest("[data-trial]")?.dataset.trial);
    shown?.frame.querySelector(".traced").setAttribute("d", trial ? pathOf(trial) : "");
  });
}
