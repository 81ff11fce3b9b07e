// Error against labels learned, with a dashed line at each drift.

import { byId, count, element, percent, say } from "./dom.js";
import uPlot from "./vendor/uPlot.esm.js";

const HEIGHT = 260;
const MAX_DRIFT_LINES = 20;
const box = byId("chart");
const readout = element("span", { class: "readout" });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
let drifts = [];

// A function, so that each redraw follows the light or dark theme.
const colour = (name) => () => getComputedStyle(box).getPropertyValue(name);

function axis(label, options) {
  return {
    stroke: colour("--muted"),
    font: "12px system-ui, sans-serif",
    labelFont: "12px system-ui, sans-serif",
    ticks: { show: false },
    values: (_, ticks) => ticks.map(label),
    ...options,
  };
}

function markDrifts(chart) {
  const { ctx, bbox } = chart;
  ctx.save();
  ctx.strokeStyle = colour("--drift")();
  ctx.lineWidth = 1.5 * devicePixelRatio;
  ctx.setLineDash([4 * devicePixelRatio, 4 * devicePixelRatio]);
  // Many full lines would hide the curve, so they shrink to ticks.
  const length = drifts.length > MAX_DRIFT_LINES ? 12 * devicePixelRatio : bbox.height;
  ctx.beginPath();
  for (const learned of drifts) {
    const x = chart.valToPos(learned, "x", true);
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + length);
  }
  ctx.stroke();
  ctx.restore();
}

function readCursor({ cursor: { idx }, data: [learned, error] }) {
  say(readout, idx == null ? "" : `${percent(error[idx])} at ${count(learned[idx])} labels`);
}

const chart = new uPlot(
  {
    width: box.clientWidth,
    height: HEIGHT,
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: { time: false, range: (_, least, most) => [0, Math.max(most, ...drifts)] },
      y: { range: (_, least, most) => [0, Math.min(1, Math.max(0.05, 1.1 * most))] },
    },
    axes: [
      axis((n) => compact.format(n), { label: "labels learned", labelSize: 18, size: 26, space: 70, grid: { show: false } }),
      axis((share) => `${+(100 * share).toFixed(1)}%`, { size: 46, grid: { stroke: colour("--line"), width: 1 } }),
    ],
    series: [{}, { stroke: colour("--accent"), fill: colour("--accent-wash"), width: 2, points: { show: false } }],
    hooks: { draw: [markDrifts], setCursor: [readCursor] },
  },
  [[], []],
  box,
);
box.append(readout);

new ResizeObserver(() => chart.setSize({ width: box.clientWidth, height: HEIGHT })).observe(box);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw());

export function showHistory({ history, drifted_at }) {
  box.hidden = history.length < 2;
  byId("no-chart").hidden = !box.hidden;
  if (box.hidden) return;
  drifts = drifted_at;
  chart.setData([history.map((point) => point.learned), history.map((point) => point.error)]);
  const [first, last] = [history[0], history.at(-1)];
  box.ariaLabel =
    `Error went from ${percent(first.error)} to ${percent(last.error)} ` +
    `over ${count(last.learned)} labels. Drifts marked: ${drifts.length}.`;
}
