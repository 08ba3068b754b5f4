// The browser's copy of an Experiment's trials, for the plots. The server sends only changes.

import { byId } from "./dom.js";
import { query } from "./live.js";
import { api, root } from "./server.js";

const DECIMAL = /^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*$/i;

function finite(text) {
  const number = DECIMAL.test(text) ? Number(text) : NaN;
  return Number.isFinite(number) ? number : null;
}

function cell(trial, column) {
  if (column.id === "objective") return trial.value;
  const values = column.id.startsWith("p.") ? trial.parameters : trial.metrics;
  return Object.hasOwn(values, column.name) ? values[column.name] : null;
}

/** A category's text or a finite number, else null. */
export function valueOf(trial, column) {
  if (column.id === "objective") return trial.score;
  return column.scale === "category" ? cell(trial, column) : finite(cell(trial, column));
}

export const isInactive = (trial, column) => column.when !== null && cell(trial, column) === null;

export class Study {
  /** In order of creation. */
  trials = [];
  /** The feasible results, tier by tier, in order of the first objective. */
  ranked = [];
  /** Those, and then the others that have a score. */
  results = [];
  /** The paused trials that have a number, which is `soFar`, the best first. */
  paused = [];
  /** The tier of the most complete results, which alone can be the best. */
  topTier = 0;
  /** The names of the Pareto front's trials, or else that of the best. */
  starred = new Set();
  /** Changes whenever a trial or a fact does. */
  version = "";
  #byName = new Map();
  #cursor = "";

  async update() {
    const { api: path, facts, best } = byId("facts").dataset;
    const changes = await api(`${path}/changes?since=${this.#cursor}`);
    Object.assign(this, JSON.parse(facts), { path });
    this.objectives = this.columns.filter(({ direction }) => direction);
    this.deciding = this.columns.filter((c) => c.direction || c.leastAllowed !== null || c.mostAllowed !== null);
    this.hasFront = this.objectives.length > 1;
    this.starred = new Set(this.hasFront ? this.front : [best]);
    this.parameters = this.columns.filter((column) => column.id.startsWith("p."));
    this.#cursor = changes.cursor;
    if (changes.isComplete) this.#byName.clear();
    for (const trial of changes.trials) this.#byName.set(trial.name, trial);
    if (changes.isComplete || changes.trials.length) this.#arrange();
    this.version = `${this.trials.length && this.#cursor} ${best} ${facts}`;
  }

  get(name) {
    return this.#byName.get(name);
  }

  /** The results, with the Pareto front before the others. */
  bestFirst() {
    const isStarred = ({ name }) => this.starred.has(name);
    return [...this.results.filter(isStarred), ...this.results.filter((trial) => !isStarred(trial))];
  }

  href(trial) {
    return `${root}trials/${this.namespace}/${trial.name}`;
  }

  /** The address's filters, by column: `{column, text}` with a category or `LOW..HIGH`. */
  clauses(where = query().getAll("where")) {
    const longestFirst = this.columns.toSorted((a, b) => b.id.length - a.id.length);
    return where.flatMap((clause) => {
      const column = longestFirst.find(({ id }) => clause.startsWith(`${id}:`));
      return column ? [{ column, clause, text: clause.slice(column.id.length + 1) }] : [];
    });
  }

  /** The test that the server puts the table's rows to. */
  filter(where) {
    const words = (query().get("q") ?? "").trim().toLowerCase();
    const states = query().getAll("state");
    const byColumn = Map.groupBy(this.clauses(where), ({ column }) => column);
    const tests = [...byColumn].map(([column, clauses]) => {
      const texts = clauses.map(({ text }) => text);
      if (column.scale === "category") return (trial) => texts.includes(cell(trial, column));
      const ranges = texts.map(bounds);
      return (trial) => {
        const value = finite(cell(trial, column));
        return value !== null && ranges.some(([low, high]) => low <= value && value <= high);
      };
    });
    const isOfStanding = {
      front: (trial) => this.hasFront && this.starred.has(trial.name),
      feasible: (trial) => trial.score !== null && !trial.shortfalls.length,
      infeasible: (trial) => trial.shortfalls.length > 0,
    }[query().get("only")];
    if (isOfStanding) tests.push(isOfStanding);
    const haystack = (trial) => [trial.name, trial.message, ...Object.values(trial.parameters)];
    return (trial) =>
      (!states.length || states.includes(trial.state)) &&
      (!words || haystack(trial).join("\n").toLowerCase().includes(words)) &&
      tests.every((test) => test(trial));
  }

  #arrange() {
    const order = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
    this.trials = [...this.#byName.values()].sort(
      (a, b) => a.number - b.number || order(a.created, b.created) || order(a.name, b.name),
    );
    this.trials.forEach((trial, index) => (trial.place = trial.number || index + 1));
    const sign = this.direction === "minimize" ? 1 : -1;
    const scored = this.trials.filter(({ score }) => score !== null).sort((a, b) => a.tier - b.tier || sign * (a.score - b.score));
    this.topTier = scored[0]?.tier ?? 0;
    this.ranked = scored.filter(({ shortfalls }) => !shortfalls.length);
    this.results = [...this.ranked, ...scored.filter(({ shortfalls }) => shortfalls.length)];
    const paused = this.trials.filter(({ state, value }) => state === "Paused" && finite(value) !== null);
    this.paused = paused.map((trial) => ({ ...trial, soFar: finite(trial.value) })).sort((a, b) => sign * (a.soFar - b.soFar));
    // Colours follow the rank, from 0 for the worst to 1, so that an outlier does not take them all.
    this.ranked.forEach((trial, index) => {
      const before = this.ranked[index - 1];
      const merit = 1 - index / Math.max(this.ranked.length - 1, 1);
      trial.merit = before?.score === trial.score && before.tier === trial.tier ? before.merit : merit;
    });
  }
}

export function bounds(text) {
  const [low, high = low] = text.split("..");
  return [low ? Number(low) : -Infinity, high ? Number(high) : Infinity];
}
