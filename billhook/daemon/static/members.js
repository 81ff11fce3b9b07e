// The pool as a grid of squares, and its voters as a table. With GDL, one pair per specialist.

import { byId, count, element, percent } from "./dom.js";

const MAX_ROWS = 25;
const MAX_LARGE_SQUARES = 120;
const name = (member) => `${member.kind} #${member.id}`;

function pool(members, voters) {
  const squares = members
    .toSorted((a, b) => a.born - b.born || a.id - b.id)
    .map((member) =>
      element("span", {
        class: member.state,
        title: `${name(member)}: ${member.state}, error ${percent(member.error)}`,
      }),
    );
  const summary = `${voters.length} of ${members.length} members vote`;
  const kind = members.length > MAX_LARGE_SQUARES ? "pool crowded" : "pool";
  return element("div", { class: kind, role: "img", "aria-label": summary }, ...squares);
}

function row(tag, ...cells) {
  return element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
}

function share(weight, largest) {
  const bar = element("span", { class: "bar" });
  bar.style.transform = `scaleX(${weight / largest})`;
  return element("div", { class: "share" }, bar, element("span", {}, percent(weight)));
}

function table(voters) {
  const ranked = voters.toSorted((a, b) => b.weight - a.weight || a.id - b.id);
  const rows = ranked
    .slice(0, MAX_ROWS)
    .map((m) => row("td", name(m), share(m.weight, ranked[0].weight), percent(m.error), count(m.born)));
  if (ranked.length > MAX_ROWS) rows.push(row("td", `and ${ranked.length - MAX_ROWS} more`));
  const head = element("thead", {}, row("th", "Voter", "Share of vote", "Error", "Joined at"));
  return element("table", {}, head, element("tbody", {}, ...rows));
}

function ensemble(members, ...heading) {
  const voters = members.filter((member) => member.state === "voting");
  return element("div", { class: "ensemble" }, ...heading, pool(members, voters), table(voters));
}

function ensembles({ members, specialists }) {
  if (!members.length) return [element("p", { class: "placeholder" }, "No members yet.")];
  if (!specialists.length) return [ensemble(members)];
  return specialists.map(({ rows, error }, index) =>
    ensemble(
      members.filter((member) => member.specialist === index),
      element("h3", {}, `Specialist ${index + 1}: ${count(rows)} rows, error ${percent(error)}`),
    ),
  );
}

export function showMembers(report) {
  byId("dormant-key").hidden = !report.members.some((member) => member.state === "dormant");
  byId("members").replaceChildren(...ensembles(report));
}
