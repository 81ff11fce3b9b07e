// Error against labels learned, beside two baselines, with drifts, prunes and rollbacks marked.

import { FONT, colour, onThemeOrSize } from "./canvas.js";
import { byId, compact, count, element, percent, say } from "./dom.js";
import uPlot from "./vendor/uPlot.esm.js";

const MAX_FULL_LINES = 20;
const RECENT_LABELS = 1000;
const CURVES = ["last_label_error", "whole_pool_error", "error"];
const [box, span] = [byId("chart"), byId("span")];
const readout = element("span", { class: "readout", hidden: "" });
let marks = { drifts: [], prunes: [], rollbacks: [] };
let dragged, shownFor;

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
  const inView = (places) => places.filter((at) => at >= chart.scales.x.min && at <= chart.scales.x.max);
  const drifts = inView(marks.drifts);
  function rule(places, name, length, dash = []) {
    Object.assign(ctx, { strokeStyle: colour(name), lineWidth: 1.5 * px }).setLineDash(dash);
    ctx.beginPath();
    for (const learned of inView(places)) {
      const x = chart.valToPos(learned, "x", true);
      ctx.moveTo(x, bbox.top + bbox.height);
      ctx.lineTo(x, bbox.top + bbox.height - length);
    }
    ctx.stroke();
  }
  ctx.save();
  rule(marks.prunes, "muted", -5 * px);
  // Many full lines would hide the curve, so they shrink to ticks.
  rule(drifts, "drift", drifts.length > MAX_FULL_LINES ? 12 * px : bbox.height, [4 * px, 4 * px]);
  rule(marks.rollbacks, "recalled", bbox.height);
  Object.assign(ctx, { fillStyle: colour("drift"), font: FONT.replace("12", 12 * px), textAlign: "center", textBaseline: "bottom" });
  let taken = -Infinity;
  for (const x of drifts.length > MAX_FULL_LINES ? [] : drifts.map((at) => chart.valToPos(at, "x", true))) {
    if (x - taken > 32 * px) ctx.fillText("drift", (taken = x), bbox.top - 2 * px);
  }
  ctx.restore();
}

function readCursor({ cursor: { idx }, data }) {
  const [learned, last, pool, ours] = data.map((series) => series[idx]);
  say(readout, idx != null && `At ${count(learned)}: ${percent(ours)} · pool ${percent(pool)} · last label ${percent(last)}`);
}

function rangeShown({ data }) {
  const end = Math.max(data[0].at(-1) ?? 1, ...Object.values(marks).flat());
  return span.value === "dragged" ? dragged : [Math.max(0, end - Number(span.value)), end];
}

function zoomToSelection(chart) {
  const { left, width } = chart.select;
  if (!width) return;
  dragged = [left, left + width].map((x) => chart.posToVal(x, "x"));
  span.value = "dragged";
  chart.setSelect({ width: 0, height: 0 }, false);
  chart.setData(chart.data);
}

const chart = new uPlot(
  {
    width: box.clientWidth,
    height: box.clientHeight,
    legend: { show: false },
    cursor: { y: false, drag: { x: true, setScale: false, dist: 8 } },
    scales: {
      x: { time: false, range: rangeShown },
      y: { range: (_, least, most) => [0, Math.min(1, Math.max(0.05, 1.05 * most))] },
    },
    axes: [
      axis(compact, { label: "labels learned", labelSize: 16, size: 28, gap: 10, space: 70, grid: { show: false } }),
      axis((share) => `${+(100 * share).toFixed(1)}%`, { size: 42, space: 40, grid: { stroke: () => colour("line"), width: 1 } }),
    ],
    series: [{}, line("baseline", 1.25), line("pool", 1.25), line("accent", 2.25, { fill: () => colour("accent-wash") })],
    hooks: { draw: [drawMarks], setCursor: [readCursor], setSelect: [zoomToSelection] },
  },
  [[], [], [], []],
  box,
);
box.append(readout);
onThemeOrSize(box, () => chart.setSize({ width: box.clientWidth, height: box.clientHeight }));

span.addEventListener("change", () => chart.setData(chart.data));
chart.over.addEventListener("pointerdown", ({ offsetX, offsetY }) => chart.setCursor({ left: offsetX, top: offsetY }));

/** Each point becomes the error over the `RECENT_LABELS` that end with it, as the headline is. */
function trailing(history, name) {
  return history.map(({ learned: end }, last) => {
    const start = Math.max(0, end - RECENT_LABELS);
    let mistakes = 0;
    for (let at = last; history[at]?.learned > start; at--) {
      mistakes += history[at][name] * (history[at].learned - Math.max(start, history[at - 1]?.learned ?? 0));
    }
    return mistakes / (end - start);
  });
}

export function showHistory({ tenant, report, anatomies }) {
  const { drifted_at, rolled_back_at, error, learned } = report;
  const history = report.history.filter((point) => point.learned < learned);
  const isEmpty = (byId("chart-card").hidden = error === null || !history.length);
  byId("rollback-key").hidden = !rolled_back_at.length;
  if (tenant !== shownFor) span.selectedIndex = 0;
  shownFor = tenant;
  if (isEmpty) return;
  // A specialist counts only its own labels, so its prunes are marked on its own timeline.
  const prunes = anatomies?.length === 1 ? anatomies[0].prunes.map((prune) => prune.learned) : [];
  byId("prune-key").hidden = !prunes.length;
  marks = { drifts: drifted_at, prunes, rollbacks: rolled_back_at };
  // A long history is coarse, and its last point may be old. The report's own figures end it.
  const curves = CURVES.map((name) => [...trailing(history, name), report[name]]);
  chart.setData([[...history.map((point) => point.learned), learned], ...curves]);
  const ours = curves.at(-1);
  box.ariaLabel =
    `Error went from ${percent(ours[0])} to ${percent(ours.at(-1))} over ${count(learned)} labels. ` +
    `Marked: ${drifted_at.length} drifts, ${prunes.length} prunes, ${rolled_back_at.length} rollbacks.`;
}
