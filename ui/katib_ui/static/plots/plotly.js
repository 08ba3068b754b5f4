// plotly, loaded when first needed and dressed in the page's colours.

import { cssValue, h } from "../dom.js";
import { Failure, root } from "../server.js";
import { clipped, short } from "./scales.js";

const MOST_MARKERS = 800;

let loading;

function load() {
  return (loading ??= new Promise((resolve, reject) => {
    const script = document.head.appendChild(h("script", { src: `${root}static/plotly.js` }));
    script.onload = resolve;
    script.onerror = () => {
      loading = null;
      reject(new Failure(0, "The plots could not be loaded."));
    };
  }));
}

/** plotly reads tags in its labels. Users' text must go through this. */
export const plain = (text) => String(text).replace(/[&<>%]/g, (mark) => `&#${mark.charCodeAt(0)};`);

export function axis(title, settings = {}, remark = "") {
  return {
    title: { text: plain(clipped(title, 40)) + remark, standoff: 6, font: { size: 12 } },
    gridcolor: cssValue("line"),
    zeroline: false,
    automargin: true,
    exponentformat: "e",
    ticklabelstandoff: 4,
    ...settings,
  };
}

/** An axis of whole numbers, such as trials or steps, that go up to `most`. */
export const countAxis = (title, most, settings = {}) =>
  axis(title, { showgrid: false, exponentformat: "SI", dtick: most < 8 ? 1 : undefined, ...settings });

export const scaledAxis = (scale, settings = {}) =>
  axis(scale.column.name + (scale.isLog ? " (log)" : ""), {
    range: [1.3 * scale.start - 0.05, 1.05],
    tickvals: scale.ticks.map(([place]) => place),
    ticktext: scale.ticks.map(([, label]) => plain(label)),
    ...settings,
  });

/** An axis of results. A log axis would hide those of 0 or less, so it is then not used. */
export const resultAxis = (title, wantsLog, values, remark = "") =>
  axis(title, wantsLog && values.every((value) => value > 0) ? { type: "log", nticks: 6, minorloglabels: "complete" } : { type: "linear" }, remark);

export function hoverText(study, trial) {
  const values = Object.entries(trial.parameters).slice(0, 12);
  const shown = (text) => (text.length > 10 && Number(text) ? short(Number(text), 5) : clipped(text, 40));
  const result = trial.value === null ? trial.state : `${study.columns[0].name} = ${shown(trial.value)}${trial.ended ? "" : ` so far (${trial.state})`}`;
  const others = Object.entries(trial.metrics).filter(([name]) => study.deciding.some((column) => column.name === name));
  const lines = [result, ...[...others, ...values].map(([name, value]) => `${name} = ${shown(value)}`), ...trial.shortfalls];
  return `<b>${plain(trial.name)}</b><br>${lines.map(plain).join("<br>")}`;
}

/** The marker of a result that cannot be the best. */
export const infeasible = () => ({ color: cssValue("muted"), symbol: "x-thin-open" });

/** Markers for trials. Of a crowd that would cover each other, only the first is drawn. */
export function markers(study, trials, x, y, marker, yIsLog = false) {
  const shown = thinned(trials, x, yIsLog ? (trial) => Math.log(y(trial)) : y);
  return {
    type: "scatter",
    mode: "markers",
    x: shown.map(x),
    y: shown.map(y),
    text: shown.map((trial) => hoverText(study, trial)),
    customdata: shown.map((trial) => study.href(trial)),
    hoverinfo: "text",
    cliponaxis: false,
    marker: {
      size: trials.length > 300 ? 4 : 7,
      ...marker,
      color: typeof marker.color === "function" ? shown.map(marker.color) : marker.color,
    },
  };
}

function thinned(trials, x, y) {
  if (trials.length <= MOST_MARKERS) return trials;
  const [column, row] = [[x, 40], [y, 20]].map(([value, cells]) => {
    const values = trials.map(value).filter(Number.isFinite);
    const low = values.reduce((a, b) => Math.min(a, b), Infinity);
    const width = values.reduce((a, b) => Math.max(a, b), -Infinity) - low || 1;
    return (trial) => Math.round(((value(trial) - low) / width) * cells);
  });
  const cells = Map.groupBy(trials, (trial) => `${column(trial)} ${row(trial)}`);
  return [...cells.values()].map(([first]) => first);
}

const sizeOf = (element) => ({ width: element.clientWidth, height: element.clientHeight });

// For each plot's element, how to draw it again.
const redraws = new WeakMap();
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const { width, height } = sizeOf(target);
    if (width !== target.layout.width || height !== target.layout.height) redraws.get(target)();
  }
});

/** Draw or redraw. The reader's zoom is kept for as long as `layout.uirevision` stays the same. */
export async function plot(element, traces, layout) {
  await load();
  if (!element.offsetParent) return;
  const isNew = !redraws.has(element);
  redraws.set(element, () => plot(element, traces, layout));
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11.5 };
  await Plotly.react(
    element,
    traces,
    {
      ...sizeOf(element),
      margin: { l: 8, r: 12, t: 10, b: 8 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { ...font, color: cssValue("muted") },
      hoverlabel: { bgcolor: cssValue("card"), bordercolor: cssValue("edge"), align: "left", font: { ...font, color: cssValue("text") } },
      hovermode: "closest",
      // On a touch screen a drag must scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      showlegend: false,
      uirevision: layout.yaxis.type ?? "",
      ...layout,
    },
    { displayModeBar: false },
  );
  if (!isNew) return;
  resizing.observe(element);
  element.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
}

/** A place for a plot that `morph` leaves alone. */
export const canvasFor = (id, label, size = "") =>
  h("div", { id, class: `plot ${size}`, "data-keep": "", role: "img", "aria-label": label });
