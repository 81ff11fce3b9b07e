// The panels that are tables: classes, voters, queues, dead letters and loans.

import { may } from "./api.js";
import { byId, count, element, fill, hint, linkTo, percent, say, shareBar, sum, table } from "./dom.js";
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

function threshold({ budget }) {
  if (!budget) return [];
  const chance = `${+(100 * Math.min(0.5, budget.cutoff)).toPrecision(2)}%`;
  const rule = `“${budget.good_label}” unless the chance of that is below ${chance}`;
  return [hint(`To hold the budget, it now answers ${rule}. That rule shows in this table only for records that were sent to be predicted.`)];
}

function voters({ members }, specialist) {
  const own = members.filter((member) => member.specialist === specialist);
  const kinds = [...new Set(own.map((member) => member.kind))].map((kind) => {
    const all = own.filter((member) => member.kind === kind);
    const voting = all.filter((member) => member.state === "voting");
    return { kind, seats: `${voting.length} of ${all.length}`, weight: sum(voting.map((member) => member.weight)) };
  });
  const rows = kinds.sort((a, b) => b.weight - a.weight).map(({ kind, seats, weight }) => [kindName(kind), seats, shareBar(weight)]);
  return table(["Kind", "Voting", "Share of the vote"], rows);
}

function queues({ lag, backlog, dead_letters }, { late = {} }) {
  const rows = [
    ["Kafka messages not yet read", lag],
    ["Records logged, not yet learned", backlog],
    ["Predictions waiting for a label", late.kept],
    ["Labels waiting for their record", late.waiting],
    ["Late labels matched", late.matched],
    ["Labels never matched", late.unmatched],
    ["Predictions expired", late.expired],
    ["Dead letters", dead_letters],
  ];
  return table([], rows.map(([name, number]) => [name, number == null ? "–" : count(number)]));
}

function letters({ status, reasons }) {
  if (!status.dead_letters) return [];
  if (!may(status, "admin")) return [hint("The reasons for dead letters need an admin token.")];
  return [table(["Why records were set aside", ""], reasons.map(({ reason, letters }) => [reason, count(letters)]))];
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

export function showTables(view, specialist) {
  const { report, status } = view;
  fill(byId("classes"), ...classes(report), ...threshold(report));
  fill(byId("voters"), voters(report, specialist));
  fill(byId("queues"), queues(status, report));
  fill(byId("letters"), ...letters(view));
  byId("loans-card").hidden = !report.group;
  say(byId("group"), `In the group “${report.group}”, each tenant tests the others' members on its own labels and keeps those that help.`);
  fill(byId("loans"), ...loans(report));
}
