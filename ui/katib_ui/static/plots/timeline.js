// When each trial waited, ran and was paused.

import { blank, byId, cssValue, h, morph } from "../dom.js";
import { axis, canvasFor, countAxis, hoverText, plot } from "./plotly.js";

const MOST_TRIALS = 300;
// For each state: its word, its colour, and the pattern of its bars.
const LOOKS = {
  Succeeded: ["Succeeded", "good", ""],
  Running: ["Running", "busy", "."],
  EarlyStopped: ["Stopped early", "other", "|"],
  Failed: ["Failed", "bad", "/"],
  MetricsUnavailable: ["No metrics", "warn", "x"],
  Killed: ["Killed", "muted", "\\"],
};

export async function drawTimeline(holder, study) {
  const matching = study.trials.filter(study.filter()).filter(({ state }) => state !== "Interrupted");
  const trials = matching.slice(-MOST_TRIALS);
  if (!trials.length) return morph(holder, blank("Trials will appear here."));
  const about = matching.length > trials.length && `The latest ${MOST_TRIALS} trials. Filter to see others.`;
  morph(holder, [h("p", { class: "under" }, about), canvasFor("timeline", "When each trial ran", "tall")]);
  const time = (text) => (text ? Date.parse(text) : Date.now());
  // plotly knows no time zones.
  const local = (moment) => moment - 60_000 * new Date(moment).getTimezoneOffset();
  const bars = (name, group, from, to, least, marker) => ({
    type: "bar",
    orientation: "h",
    name,
    y: group.map((trial) => trial.place),
    base: group.map((trial) => new Date(local(from(trial))).toISOString().slice(0, -1)),
    x: group.map((trial) => Math.max(to(trial) - from(trial), least)),
    width: 0.75,
    hovertext: group.map((trial) => hoverText(study, trial)),
    hoverinfo: "text",
    customdata: group.map((trial) => study.href(trial)),
    marker: { ...marker, line: { width: 0 } },
  });
  // Of the runs before its last, a trial records only how long they took together.
  const repeated = trials.filter((t) => t.started && t.started !== t.runStarted);
  const lastRun = (t) => (t.runStarted && t.ended ? time(t.ended) - time(t.runStarted) : 0);
  const earlierEnd = (t) => time(t.started) + 1000 * t.runSeconds - lastRun(t);
  const rest = (name, group, color) => bars(name, group, earlierEnd, (t) => time(t.runStarted ?? t.ended), 0, { color: `${color}4d` });
  const traces = [
    bars("Waiting to start", trials, (t) => time(t.created), (t) => time(t.started ?? t.ended), 0, { color: cssValue("edge") }),
    rest("Paused", repeated.filter((t) => t.wasPaused), cssValue("rest")),
    rest("Disrupted", repeated.filter((t) => !t.wasPaused), cssValue("warn")),
    bars("Earlier runs", repeated, (t) => time(t.started), earlierEnd, 200, { color: cssValue("muted") }),
    ...Object.entries(LOOKS).map(([state, [word, tone, shape]]) =>
      bars(word, trials.filter((t) => t.state === state && t.runStarted), (t) => time(t.runStarted), (t) => time(t.ended), 200, {
        color: cssValue(tone),
        pattern: { shape, size: 6, solidity: 0.25, fillmode: "overlay", fgcolor: cssValue("card"), fgopacity: 1 },
      }),
    ),
  ];
  await plot(byId("timeline"), traces.filter(({ x }) => x.length), {
    xaxis: axis("", { type: "date" }),
    yaxis: countAxis("trial", trials.at(-1).place, { autorange: "reversed", exponentformat: "none" }),
    barmode: "overlay",
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    uirevision: "timeline",
  });
}
