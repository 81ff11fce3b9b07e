// The panels that are plain tables: classes and loans.

import { linkTo } from "./address.js";
import { byId, count, element, fill, hint, percent, say, shareBar, sum, table } from "./dom.js";
import { kindName } from "./names.js";

const MAX_CLASSES = 12;

function classes({ classes }) {
  const rows = classes
    .toSorted((a, b) => b.share - a.share)
    .slice(0, MAX_CLASSES)
    .map((each) => [String(each.label), percent(each.share), percent(each.precision), percent(each.recall)]);
  const rarer = classes.length > rows.length ? [hint(`and ${count(classes.length - rows.length)} rarer classes`)] : [];
  return [table(["Class", "Share", "Precision", "Recall"], rows), ...rarer];
}

function threshold({ budget, cutoff }) {
  if (!budget) return [];
  if (cutoff === null) return [hint(`The budget for false positives has no effect, since “${budget.good_label}” is not one of these classes.`)];
  const chance = `${+(100 * Math.min(0.5, budget.cutoff)).toPrecision(2)}%`;
  return [hint(`To hold the budget, it now answers “${budget.good_label}” unless the chance of that is below ${chance}.`)];
}

function loans({ loans }) {
  const used = loans.filter((loan) => loan.weight).sort((a, b) => b.weight - a.weight);
  const offer = (name) => (name === "ensemble" ? "whole vote" : kindName(name));
  const rows = used.map(({ lender, members, weight }) => [
    element("a", { href: linkTo(lender) }, lender),
    members.map(offer).join(", "),
    shareBar(weight),
  ]);
  const own = ["itself", "its own voters", shareBar(1 - sum(used.map((loan) => loan.weight)))];
  const unused = loans.filter((loan) => !loan.weight).map((loan) => loan.lender);
  const declined = unused.length ? [hint(`Offered and not taken: ${unused.join(", ")}`)] : [];
  return [table(["Tenant", "What is used", "Share of the vote"], [own, ...rows]), ...declined];
}

export function showTables({ report }) {
  fill(byId("classes"), ...classes(report), ...threshold(report));
  byId("budget-note").hidden = !report.budget || report.cutoff === null;
  byId("loans-card").hidden = !report.group;
  say(byId("group"), `In the group “${report.group}”, each tenant tests the others' members on its own labels and keeps those that help.`);
  fill(byId("loans"), ...loans(report));
}
