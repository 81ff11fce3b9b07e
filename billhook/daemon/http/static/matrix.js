// The shared-error matrix, with the voters gathered in its first corner.

import { colour, drawing } from "./canvas.js";
import { byId, percent, sum } from "./dom.js";
import { memberName } from "./names.js";

function draw(context, width, height, { ids, voters, lives, shared_errors: shared }) {
  const votes = (at) => voters.includes(ids[at]);
  const order = ids.map((_, at) => at).sort((a, b) => votes(b) - votes(a) || shared[a][a] - shared[b][b]);
  const side = Math.min(width, height) - 2;
  const [left, cell] = [(width - side) / 2, side / ids.length];
  // A few poor members would otherwise leave every other cell blank.
  const rates = shared.flat().sort((a, b) => a - b);
  const [low, high] = [0.02, 0.98].map((place) => rates[Math.floor(place * rates.length)]);
  const [voting, other] = [colour("accent"), colour("muted")];
  const ink = cell > 3.5 ? cell - 0.6 : cell;
  order.forEach((a, row) =>
    order.forEach((b, column) => {
      context.fillStyle = Math.max(row, column) < voters.length ? voting : other;
      context.globalAlpha = 0.07 + 0.88 * Math.max(0, Math.min(1, (shared[a][b] - low) / (high - low || 1)));
      context.fillRect(left + column * cell, 1 + row * cell, ink, ink);
    }),
  );
  Object.assign(context, { globalAlpha: 1, strokeStyle: voting, lineWidth: 2 });
  context.strokeRect(left, 1, voters.length * cell, voters.length * cell);
  const name = (at) => memberName(lives.find((life) => life.id === ids[at]));
  return (x, y) => {
    const [a, b] = [y - 1, x - left].map((at) => order[Math.floor(at / cell)]);
    if (a === undefined || b === undefined) return "";
    return `${a === b ? `${name(a)} errs` : `${name(a)} and ${name(b)} both err`} on ${percent(shared[a][b])}`;
  };
}

function meanShared({ ids, shared_errors: shared }, among) {
  const places = among.map((id) => ids.indexOf(id));
  const pairs = places.flatMap((a) => places.filter((b) => b !== a).map((b) => shared[a][b]));
  return pairs.length ? sum(pairs) / pairs.length : null;
}

const paint = drawing(byId("matrix"), byId("pair"), draw);

export function showMatrix(anatomy) {
  paint(anatomy);
  if (!anatomy) return;
  byId("matrix").ariaLabel =
    `Two voters both err on ${percent(meanShared(anatomy, anatomy.voters))} of recent rows, on average, ` +
    `and any two members on ${percent(meanShared(anatomy, anatomy.ids))}.`;
}
