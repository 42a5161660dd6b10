// Captures as marks on a time axis. The list beneath it says the same to keyboards and screen readers.

import { fill, svg } from "./dom.js";
import { counted, moment, number, period } from "./format.js";
import { paths } from "./paths.js";
import { VERDICT_ORDER, verdict } from "./verdicts.js";

/** @typedef {{cid: string, time: string, verdict: string}} Capture */

const MARK_PIXELS = 26;
const MARGIN_PIXELS = 28;
const LABEL_PIXELS = 76;
const MAX_STACK = 5;
const MAX_STEPS = 12;

const SECOND = 1000;
const DAY = 86400 * SECOND;
const MEAN_MONTH = 30.44 * DAY;

/** The distances between ticks, shortest first, each with the form of its labels. */
const STEPS = [
  ...[1, 5, 15].map((seconds) => ({ length: seconds * SECOND, form: { timeStyle: "medium" } })),
  ...[1, 5, 15, 60, 180, 360].map((minutes) => ({
    length: minutes * 60 * SECOND,
    form: { timeStyle: "short" },
  })),
  ...[1, 2, 7, 14].map((days) => ({ length: days * DAY, form: { day: "numeric", month: "short" } })),
  ...[1, 3, 6, 12, 24, 60, 120, 600, 6000, 60000].map((months) => ({
    length: months * MEAN_MONTH,
    months,
    form: months < 12 ? { month: "short", year: "numeric" } : { year: "numeric" },
  })),
];

/**
 * Round times from just before `first` to just after `last`.
 * @param {number} first
 * @param {number} last
 */
function ticksAround(first, last) {
  const step = STEPS.find(({ length }) => (last - first) / length <= MAX_STEPS) ?? STEPS.at(-1);
  const date = new Date(first);
  const month = date.getUTCFullYear() * 12 + date.getUTCMonth();
  const timeOf = (index) => step.months
    ? new Date(0).setUTCFullYear(0, (Math.floor(month / step.months) + index) * step.months)
    : (Math.floor(first / step.length) + index) * step.length;
  const times = [timeOf(0), timeOf(1)];
  while (times.at(-1) < last) times.push(timeOf(times.length));
  const format = new Intl.DateTimeFormat("en-GB", { ...step.form, timeZone: "UTC" });
  return times.map((time) => ({ time, label: format.format(time) }));
}

/**
 * Captures that would overlap, stacked with the weightiest at the foot, where they are never cut off.
 * @param {{x: number, captures: Capture[]}} column
 * @param {number} baseline
 */
function stack({ x, captures }, baseline) {
  const weight = (capture) => VERDICT_ORDER.indexOf(capture.verdict);
  const shown = captures.toSorted((a, b) => weight(a) - weight(b)).slice(0, MAX_STACK);
  const y = (level) => baseline - 20 - level * MARK_PIXELS;
  const mark = (capture, level) =>
    svg("a", { href: paths.capture(capture.cid), tabindex: -1, "data-verdict": capture.verdict },
      svg("title", {}, `${verdict(capture.verdict).label}: ${moment(capture.time)}`),
      svg("circle", { cx: x, cy: y(level), r: 11 }),
      svg("text", { x, y: y(level) }, verdict(capture.verdict).symbol));
  const more = captures.length - shown.length;
  return [
    svg("line", { x1: x, x2: x, y1: baseline, y2: y(0) }),
    shown.map(mark),
    more > 0 && svg("text", { class: "more", x, y: y(MAX_STACK) + 4 }, `+${number(more)}`),
  ];
}

/**
 * @param {SVGElement} chart
 * @param {Capture[]} captures
 * @param {number} width
 */
function draw(chart, captures, width) {
  const times = captures.map((capture) => Date.parse(capture.time));
  const inner = width - 2 * MARGIN_PIXELS;
  const ticks = ticksAround(times[0], times.at(-1));
  const ticksPerLabel = Math.ceil((LABEL_PIXELS * (ticks.length - 1)) / inner);
  const [start, end] = [ticks[0].time, ticks.at(-1).time];
  const xOf = (time) => MARGIN_PIXELS + (inner * (time - start)) / (end - start);

  const columns = [];
  captures.forEach((capture, index) => {
    const x = xOf(times[index]);
    if (!columns.length || x - columns.at(-1).x >= MARK_PIXELS) columns.push({ x, captures: [] });
    columns.at(-1).captures.push(capture);
  });
  const levels = Math.min(MAX_STACK + 1, Math.max(...columns.map((column) => column.captures.length)));
  const baseline = 12 + levels * MARK_PIXELS;

  chart.setAttribute("height", baseline + 30);
  fill(chart,
    svg("line", { x1: 0, x2: width, y1: baseline, y2: baseline }),
    ticks.map(({ time, label }, index) => [
      svg("line", { x1: xOf(time), x2: xOf(time), y1: baseline, y2: baseline + 6 }),
      index % ticksPerLabel === 0 && svg("text", { x: xOf(time), y: baseline + 19 }, label),
    ]),
    columns.map((column) => stack(column, baseline)));
}

/** @param {Capture[]} all Captures in order of time. Those without one are left out. */
export function timeAxis(all) {
  const captures = all.filter((capture) => Number.isFinite(Date.parse(capture.time)));
  if (!captures.length) return null;
  const label = `${counted(captures.length, "capture")}, ${period(captures[0].time, captures.at(-1).time)}`;
  const chart = svg("svg", { class: "axis", role: "group", "aria-label": label, height: 68 });
  // Drawing sets the height, which an observer may not do in its own turn.
  const redraw = ([{ contentRect }]) => requestAnimationFrame(() => draw(chart, captures, contentRect.width));
  new ResizeObserver(redraw).observe(chart);
  return chart;
}
