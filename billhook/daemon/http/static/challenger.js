// A challenger beside the tenant's own model, the champion.

import { confirmed, order } from "./actions.js";
import { may, post } from "./api.js";
import { badge, byId, capitalised, count, element, fill, onPress, percent, table } from "./dom.js";

const VERDICTS = {
  better: ["ok", "The challenger is better"],
  worse: ["warning", "The challenger is worse"],
  undecided: ["notice", "Too close to call"],
  unknown: ["notice", "They cannot be compared"],
  failed: ["critical", "The challenger has failed"],
};
let view;

function evidence({ scored, difference, margin, note }) {
  if (note) return `${capitalised(note)}.`;
  if (!scored) return "No record has been scored by both yet.";
  const [points, more] = [(100 * Math.abs(difference)).toFixed(2), difference > 0 ? "higher" : "lower"];
  return `On the same ${count(scored)} records its error is ${points} points ${more}, give or take ${(100 * margin).toFixed(2)}.`;
}

export function showChallenger(fresh) {
  view = fresh;
  const card = view.report.challenger;
  byId("challenger-card").hidden = !card;
  if (!card) return;
  const rows = card.changes.map(({ setting, champion, challenger }) => [setting, String(champion), String(challenger)]);
  const errors = ["Error", percent(card.champion_error, 2), percent(card.challenger_error, 2)];
  const verdict = element("p", {}, badge(...VERDICTS[card.verdict]), " ", evidence(card));
  fill(byId("challenger"), verdict, table(["", "Champion", "Challenger"], [...rows, errors]));
  byId("promote").hidden = !may(view.status, "admin") || card.verdict === "failed";
  byId("drop").hidden = !may(view.status, "admin");
}

onPress(byId("promote"), async () => {
  const { tenant } = view;
  const text = "The challenger answers from now on. The present model stays as a version, to roll back to.";
  if (!(await confirmed({ title: `Promote the challenger of “${tenant}”`, text, verb: "Promote" }))) return;
  order(tenant, `promote the challenger of “${tenant}”`, () => post("promote", { tenant }), `The challenger now answers for “${tenant}”.`);
});

onPress(byId("drop"), async () => {
  const { tenant } = view;
  if (!(await confirmed({ title: `Drop the challenger of “${tenant}”`, text: "It cannot be got back.", verb: "Drop" }))) return;
  order(tenant, `drop the challenger of “${tenant}”`, () => post("drop-challenger", { tenant }), `The challenger of “${tenant}” is dropped.`);
});
