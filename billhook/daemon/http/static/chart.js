// Error against labels learned, beside two baselines, with drifts, prunes and rollbacks marked.

import { FONT, colour, onThemeOrSize } from "./canvas.js";
import { byId, compact, count, element, percent, say, sum } from "./dom.js";
import uPlot from "./vendor/uPlot.esm.js";

const MAX_FULL_LINES = 20;
const SMOOTHED_LABELS = 300;
const box = byId("chart");
const readout = element("span", { class: "readout", hidden: "" });
let marks = { drifts: [], prunes: [], rollbacks: [] };

// Colours are functions, so that each redraw follows the light or dark theme.
const axis = (label, options) => ({
  stroke: () => colour("muted"),
  font: FONT,
  labelFont: FONT,
  ticks: { show: false },
  values: (_, ticks) => ticks.map(label),
  ...options,
});
const line = (name, width, more) => ({ stroke: () => colour(name), width, points: { show: false }, ...more });

function drawMarks(chart) {
  const { ctx, bbox } = chart;
  const px = devicePixelRatio;
  function rule(places, name, length, dash = []) {
    Object.assign(ctx, { strokeStyle: colour(name), lineWidth: 1.5 * px }).setLineDash(dash);
    ctx.beginPath();
    for (const learned of places) {
      const x = chart.valToPos(learned, "x", true);
      ctx.moveTo(x, bbox.top + bbox.height);
      ctx.lineTo(x, bbox.top + bbox.height - length);
    }
    ctx.stroke();
  }
  ctx.save();
  rule(marks.prunes, "muted", -5 * px);
  // Many full lines would hide the curve, so they shrink to ticks.
  rule(marks.drifts, "drift", marks.drifts.length > MAX_FULL_LINES ? 12 * px : bbox.height, [4 * px, 4 * px]);
  rule(marks.rollbacks, "recalled", bbox.height);
  Object.assign(ctx, { fillStyle: colour("drift"), font: FONT.replace("12", 12 * px), textAlign: "center", textBaseline: "bottom" });
  let taken = -Infinity;
  for (const x of marks.drifts.length > MAX_FULL_LINES ? [] : marks.drifts.map((at) => chart.valToPos(at, "x", true))) {
    if (x - taken > 32 * px) ctx.fillText("drift", (taken = x), bbox.top - 2 * px);
  }
  ctx.restore();
}

function readCursor({ cursor: { idx }, data }) {
  const [learned, last, pool, ours] = data.map((series) => series[idx]);
  say(readout, idx != null && `At ${count(learned)}: ${percent(ours)} · pool ${percent(pool)} · last label ${percent(last)}`);
}

const chart = new uPlot(
  {
    width: box.clientWidth,
    height: box.clientHeight,
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: { time: false, range: (_, least, most) => [0, Math.max(most, ...Object.values(marks).flat())] },
      y: { range: (_, least, most) => [0, Math.min(1, Math.max(0.05, 1.05 * most))] },
    },
    axes: [
      axis(compact, { label: "labels learned", labelSize: 16, size: 28, gap: 10, space: 70, grid: { show: false } }),
      axis((share) => `${+(100 * share).toFixed(1)}%`, { size: 42, space: 40, grid: { stroke: () => colour("line"), width: 1 } }),
    ],
    series: [{}, line("baseline", 1.25), line("pool", 1.25), line("accent", 2.25, { fill: () => colour("accent-wash") })],
    hooks: { draw: [drawMarks], setCursor: [readCursor] },
  },
  [[], [], [], []],
  box,
);
box.append(readout);
onThemeOrSize(box, () => chart.setSize({ width: box.clientWidth, height: box.clientHeight }));

/** Each point becomes the mean of the points in the `SMOOTHED_LABELS` that end with it. */
function smoothed(history, name) {
  return history.map(({ learned }, at) => {
    const near = history.slice(Math.max(0, at - 10), at + 1).filter((point) => learned - point.learned < SMOOTHED_LABELS);
    return sum(near.map((point) => point[name])) / near.length;
  });
}

export function showHistory({ history, drifted_at, rolled_back_at = [] }, anatomies) {
  box.hidden = history.length < 2;
  byId("no-chart").hidden = !box.hidden;
  byId("rollback-key").hidden = !rolled_back_at.length;
  if (box.hidden) return;
  // A specialist counts only its own labels, so its prunes are marked on its own timeline.
  const prunes = anatomies.length === 1 ? anatomies[0].prunes.map((prune) => prune.learned) : [];
  byId("prune-key").hidden = !prunes.length;
  marks = { drifts: drifted_at, prunes, rollbacks: rolled_back_at };
  const curves = ["last_label_error", "whole_pool_error", "error"].map((name) => smoothed(history, name));
  chart.setData([history.map((point) => point.learned), ...curves]);
  const [first, last] = [history[0], history.at(-1)];
  box.ariaLabel =
    `Error went from ${percent(first.error)} to ${percent(last.error)} over ${count(last.learned)} labels. ` +
    `Marked: ${drifted_at.length} drifts, ${prunes.length} prunes, ${rolled_back_at.length} rollbacks.`;
}
