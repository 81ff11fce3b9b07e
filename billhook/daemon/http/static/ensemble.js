// The inside of one ensemble: the tenant's only one, or with GDL the specialist that is chosen.

import { bar, byId, count, element, fill, onPress, percent, say, shareBar, sum, table } from "./dom.js";
import { showLives } from "./lives.js";
import { showMatrix } from "./matrix.js";
import { kindName } from "./names.js";

let chosen = 0;
let latest;

function showSpecialists({ specialists, rows_moved, learned }) {
  byId("specialists-card").hidden = !specialists.length;
  const moved = `${count(rows_moved)} rows so far, of ${count(learned)} learned`;
  say(byId("traffic"), `Generalized dictionary learning (GDL) keeps several ensembles, and moves each row to the one that handles it best: ${moved}. Choose one to look inside it.`);
  const total = sum(specialists.map((each) => each.learned));
  const button = ({ learned: rows, error }, index) =>
    element(
      "button",
      { value: index },
      `Specialist ${index + 1}`,
      bar(rows / total),
      element("span", { class: "hint" }, `${count(rows)} rows · error ${percent(error)}`),
    );
  const buttons = specialists.map(button);
  for (const row of [buttons, byId("specialists").children]) {
    for (const each of row) each.ariaPressed = String(Number(each.value) === chosen); // Old and new alike, so the focus stays.
  }
  fill(byId("specialists"), ...buttons);
}

function certificate({ gap, voters, ids }, { members }) {
  const choice = `Pruning chose ${voters.length} voters of ${ids.length}`;
  const alone = members.find(({ specialist, weight }) => specialist === chosen && weight === 1);
  const aside = alone && voters.length > 1 ? ` For now the ${kindName(alone.kind)} has the whole vote.` : "";
  if (gap === null) return [element("span", {}, `${choice}. This choice has no certified bound.${aside}`)];
  const shown = gap < 0.0001 ? "under 0.01%" : percent(gap, 2);
  return [element("strong", {}, `Certified gap ${shown}. `), element("span", {}, `${choice}; no other choice beats its objective by more.${aside}`)];
}

function voters({ members }) {
  const own = members.filter((member) => member.specialist === chosen);
  const kinds = [...new Set(own.map((member) => member.kind))].map((kind) => {
    const all = own.filter((member) => member.kind === kind);
    const voting = all.filter((member) => member.state === "voting");
    return { kind, seats: `${voting.length} of ${all.length}`, weight: sum(voting.map((member) => member.weight)) };
  });
  const rows = kinds.sort((a, b) => b.weight - a.weight).map(({ kind, seats, weight }) => [kindName(kind), seats, shareBar(weight)]);
  return table(["Kind", "Voting", "Share of the vote"], rows);
}

export function showEnsemble(view) {
  const { report, anatomies } = view;
  if (view.tenant !== latest?.tenant || chosen >= report.specialists.length) chosen = 0;
  latest = view;
  showSpecialists(report);
  const anatomy = anatomies?.[chosen]?.learned && anatomies[chosen].ids.length ? anatomies[chosen] : null;
  say(byId("no-anatomy"), !anatomy && (anatomies ? "Nothing to draw yet." : "This pool is too large to draw."));
  showLives(anatomy);
  showMatrix(anatomy);
  fill(byId("gap"), ...(anatomy ? certificate(anatomy, report) : []));
  fill(byId("voters"), voters(report));
}

onPress(byId("specialists"), ({ value }) => {
  chosen = Number(value);
  showEnsemble(latest);
});
