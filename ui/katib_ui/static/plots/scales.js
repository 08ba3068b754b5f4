// Axes that run from 0 to 1, whatever a column holds, and the colours of merit.

import { cssValue } from "../dom.js";
import { isInactive, valueOf } from "../study.js";

const MOST_LABELS = 14;

export function short(number, digits = 4) {
  const rounded = Number(number.toPrecision(digits));
  const size = Math.abs(rounded);
  if (Number.isInteger(number) && size < 1e7) return String(number);
  return size && (size < 1e-3 || size >= 1e7) ? rounded.toExponential().replace("+", "") : String(rounded);
}

export const clipped = (text, most) =>
  text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text;

/**
 * `place` takes a value to 0..1, or to null. `ticks` are pairs of a place and a label.
 * An inactive parameter lies at `inactive`, short of the axis, so that it passes for no value.
 */
export function scaleOf(column, trials, { wantsLog = false, inactive = -0.3 } = {}) {
  const values = trials.map((trial) => valueOf(trial, column)).filter((value) => value !== null);
  const scale = column.scale === "category" ? categories(column, values) : numbers(column, values, wantsLog);
  const of = (trial) => (isInactive(trial, column) ? inactive : scale.place(valueOf(trial, column)));
  if (column.when === null) return { column, ...scale, of, start: 0 };
  return { column, ...scale, of, start: inactive, ticks: [[inactive, "inactive"], ...scale.ticks] };
}

function categories(column, values) {
  const names = [...new Set([...column.values, ...values])];
  const places = new Map(names.map((name, index) => [name, (index + 0.5) / names.length]));
  const every = Math.ceil(names.length / MOST_LABELS);
  const labelled = names.filter((_, index) => index % every === 0);
  return {
    names,
    place: (name) => places.get(name) ?? null,
    ticks: labelled.map((name) => [places.get(name), clipped(name, 18)]),
  };
}

function numbers(column, values, wantsLog) {
  const low = values.reduce((a, b) => Math.min(a, b), column.low ?? values[0] ?? 0);
  const high = values.reduce((a, b) => Math.max(a, b), column.high ?? values[0] ?? 1);
  const isLog = low > 0 && (wantsLog || column.scale === "log");
  const warp = isLog ? Math.log10 : (value) => value;
  const [start, width] = [warp(low), warp(high) - warp(low)];
  const place = (value) => (value === null ? null : width ? (warp(value) - start) / width : 0.5);
  const at = (share) => (isLog ? 10 ** (start + share * width) : start + share * width);
  let round = isLog && width >= 1 ? powers(low, high) : steps(low, high, column.isInteger);
  if (column.values.length && column.values.length <= 8) round = column.values.map(Number);
  const inner = round.filter((value) => width && place(value) > 0.1 && place(value) < 0.9);
  const ticks = [...new Set([low, ...inner, high])].map((value) => [place(value), short(value)]);
  return { low, high, isLog, place, at, ticks };
}

function powers(low, high) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const every = Math.ceil((last - first) / 6);
  const exponents = Array.from({ length: 7 }, (_, index) => first + index * every);
  return exponents.flatMap((n) => (last - first > 2 ? [1] : [1, 3]).map((m) => Number(`${m}e${n}`)));
}

function steps(low, high, isInteger) {
  const rough = (high - low) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max([1, 2, 5, 10].find((n) => n * power >= rough) * power, isInteger ? 1 : 0);
  const first = Math.ceil(low / step);
  return Array.from({ length: 6 }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/** From the colour of the worst trial to that of the best. Lightness alone tells them apart. */
export const rampStops = () => cssValue("ramp").split(/,\s*/);

export function ramp() {
  const stops = rampStops().map((hex) => [1, 3, 5].map((at) => parseInt(hex.substr(at, 2), 16)));
  return (merit) => {
    const position = merit * (stops.length - 1);
    const index = Math.min(Math.floor(position), stops.length - 2);
    const mix = (from, part) => Math.round(from + (stops[index + 1][part] - from) * (position - index));
    return `rgb(${stops[index].map(mix)})`;
  };
}
