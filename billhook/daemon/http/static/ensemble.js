// The inside of one ensemble: the tenant's only one, or with GDL the specialist that is chosen.

import { bar, byId, count, element, fill, percent, say, sum } from "./dom.js";
import { showLives } from "./lives.js";
import { showMatrix } from "./matrix.js";

let chosen = 0;
let latest;

export const chosenEnsemble = () => chosen;

function showSpecialists({ specialists, rows_moved, learned }) {
  byId("specialists-card").hidden = !specialists.length;
  const moved = `${count(rows_moved)} rows so far, of ${count(learned)} learned`;
  say(byId("traffic"), `GDL moves a row to the specialist that handles it best: ${moved}. Choose one to look inside it.`);
  const total = sum(specialists.map(({ rows }) => rows));
  const button = ({ rows, error }, index) =>
    element(
      "button",
      { value: index, "aria-pressed": index === chosen },
      `Specialist ${index + 1}`,
      bar(rows / total),
      element("span", { class: "hint" }, `${count(rows)} rows · error ${percent(error)}`),
    );
  fill(byId("specialists"), ...specialists.map(button));
}

function certificate(anatomy) {
  const gap = anatomy.prunes.at(-1)?.gap;
  const choice = `Pruning chose ${anatomy.voters.length} voters of ${anatomy.ids.length}`;
  if (gap == null) return [element("span", {}, `${choice}. This choice has no certified bound.`)];
  const shown = gap < 0.0001 ? "under 0.01%" : percent(gap, 2);
  return [element("strong", {}, `Certified gap ${shown}. `), element("span", {}, `${choice}; no other choice beats its objective by more.`)];
}

export function showEnsemble(view) {
  const { report, anatomies } = view;
  if (view.tenant !== latest?.tenant || chosen >= report.specialists.length) chosen = 0;
  latest = view;
  showSpecialists(report);
  const anatomy = anatomies[chosen]?.learned && anatomies[chosen].ids.length ? anatomies[chosen] : null;
  say(byId("no-anatomy"), !anatomy && (anatomies.length ? "No members yet." : "This pool is too large to draw."));
  showLives(anatomy);
  showMatrix(anatomy);
  fill(byId("gap"), ...(anatomy ? certificate(anatomy) : []));
}

byId("specialists").addEventListener("click", ({ target }) => {
  chosen = Number(target.closest("button")?.value ?? chosen);
  showEnsemble(latest);
});
