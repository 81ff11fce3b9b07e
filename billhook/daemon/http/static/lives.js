// Each member's life as a bar, in a lane that a later member takes over when it retires.

import { colour, drawing } from "./canvas.js";
import { byId, compact, count } from "./dom.js";
import { FAMILIES, familyOf, memberName } from "./names.js";

const [LEFT, BOTTOM, BETWEEN] = [62, 26, 9];
const TONES = { voting: "accent", waiting: "idle", dormant: "dormant", recalled: "recalled", born: "text" };
const born = (life) => life.stretches[0].start;
const end = (life) => life.stretches.at(-1).stop;
let laneOf = new Map(); // Remembered, so that bars keep their lanes as the oldest scroll away.

function pack(lives, remembered) {
  const lanes = [];
  const fits = (lane, life) => !lane?.length || (lane.at(-1).retired && end(lane.at(-1)) <= born(life));
  for (const life of lives.toSorted((a, b) => born(a) - born(b) || remembered.has(b.id) - remembered.has(a.id))) {
    let at = remembered.get(life.id) ?? 0;
    if (!fits(lanes[at], life)) at = [...lanes, []].findIndex((lane) => fits(lane, life));
    (lanes[at] ??= []).push(life);
    laneOf.set(life.id, at);
  }
  return lanes.filter(Boolean);
}

function drawAxis(context, x, first, last, y, prunes) {
  const rough = (last - first) / Math.max(2, (x(last) - x(first)) / 90);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= Math.max(1, rough)) ?? 1;
  Object.assign(context, { fillStyle: colour("muted"), textAlign: "center", textBaseline: "top" });
  for (const { learned } of prunes) if (learned >= first) context.fillRect(x(learned), y + 2, 1.5, 5);
  for (let at = Math.ceil(first / step) * step; x(at) < x(last) - 45; at += step) context.fillText(compact(at), x(at), y + 12);
  context.textAlign = "right";
  context.fillText("now", x(last), y + 12);
}

function drawLife(context, life, x, y, height, tones) {
  const left = x(born(life));
  context.save();
  context.beginPath();
  context.roundRect(left, y, Math.max(2, x(end(life)) - left - (life.retired ? 1.5 : 0)), height, 2);
  context.clip();
  for (const { start, stop, state } of life.stretches) {
    context.fillStyle = tones[state];
    context.fillRect(x(start), y, Math.max(2, x(stop) - x(start) + 0.5), height);
  }
  context.restore();
  context.fillStyle = tones.born;
  context.fillRect(left, y, 1.25, height);
}

function draw(context, width, height, { lives, learned, prunes }) {
  const remembered = laneOf;
  laneOf = new Map();
  const groups = FAMILIES.map((name) => ({ name, lanes: pack(lives.filter((life) => familyOf(life) === name), remembered) }));
  const shown = groups.filter(({ lanes }) => lanes.length);
  const laneCount = shown.flatMap(({ lanes }) => lanes).length;
  const pitch = Math.min(16, (height - BOTTOM - BETWEEN * (shown.length - 1)) / laneCount);
  const first = Math.min(learned - 1, ...shown.flatMap(({ lanes }) => lanes.map((lane) => born(lane[0]))));
  const x = (at) => LEFT + ((width - LEFT - 2) * (at - first)) / (learned - first);
  const tones = Object.fromEntries(Object.entries(TONES).map(([state, name]) => [state, colour(name)]));
  const rows = [];
  let y = -BETWEEN;
  for (const { name, lanes } of shown) {
    y += BETWEEN;
    Object.assign(context, { fillStyle: colour("muted"), textBaseline: "middle" });
    context.fillText(name, 0, Math.max(7, y + (pitch * lanes.length) / 2));
    for (const lane of lanes) {
      for (const life of lane) drawLife(context, life, x, y, 0.76 * pitch, tones);
      rows.push({ y, lane });
      y += pitch;
    }
  }
  drawAxis(context, x, first, learned, y, prunes);
  return (px, py) => {
    const life = rows.findLast((row) => row.y <= py && py < y)?.lane.find((each) => x(born(each)) <= px && px <= x(end(each)) + 2);
    const fate = life?.retired ? `retired at ${count(end(life))}` : `now ${life?.stretches.at(-1).state}`;
    return life && `${memberName(life)}: born by label ${count(born(life))}, ${fate}`;
  };
}

const paint = drawing(byId("lives"), byId("life"), draw);

export function showLives(anatomy) {
  paint(anatomy);
  if (!anatomy) return;
  const retired = anatomy.lives.filter((life) => life.retired).length;
  byId("lives").ariaLabel = `${anatomy.ids.length} members live, ${anatomy.voters.length} vote, and ${retired} have lately retired.`;
}
