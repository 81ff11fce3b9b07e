// At a glance: how good is it, is it keeping up, is it healthy.

import { bar, byId, count, element, fill, hint, percent, plural } from "./dom.js";

const PACE_WINDOW_MS = 10_000;
const BEHIND_RECORDS = 2000;
const FEW_RECORDS = 100;
const BEHIND_S = 5;
const OVER_BUDGET = 1.5; // A rate that is held at the budget wanders on both sides of it.
let samples = [];

/** Labels a second, or null until there are two samples. */
function pace(tenant, learned) {
  const now = performance.now();
  samples = samples.filter((s) => s.tenant === tenant && s.learned <= learned && now - s.at < PACE_WINDOW_MS);
  samples.push({ tenant, learned, at: now });
  const elapsed_s = (now - samples[0].at) / 1000;
  return elapsed_s < 0.9 ? null : (learned - samples[0].learned) / elapsed_s;
}

const figure = (title, value, detail, tone = "") =>
  element("div", {}, element("h3", {}, title), element("p", { class: `value ${tone}` }, value), hint(detail));
const card = (...children) => element("section", { class: "card" }, ...children);

function quality({ error, whole_pool_error, last_label_error, scored, wrong }) {
  const rivals = [
    ["billhook", error, "good"],
    ["unpruned pool", whole_pool_error, "pool"],
    ["repeat the last label", last_label_error, "last"],
  ];
  const worst = Math.max(...rivals.map(([, rate]) => rate));
  const cells = rivals.flatMap(([name, rate, tone]) => [element("span", {}, name), bar(rate / worst, tone), element("b", {}, percent(rate))]);
  const overall = scored < FEW_RECORDS ? `only ${plural(scored, "record")} scored` : `${percent(wrong / scored)} since the start`;
  return card(figure("Recent error", percent(error), overall), element("div", { class: "rivals" }, ...cells));
}

function budgetHeld({ good_label, max_false_positives, rate, good_labels }) {
  const allowed = `${+(100 * max_false_positives).toFixed(2)}% budget`;
  const title = good_label === "ham" ? "Good mail lost" : "False positives";
  if (rate === null) return card(figure(title, "Not measurable", `only ${count(good_labels)} recent “${good_label}” labels; ${allowed}`));
  const over = rate > OVER_BUDGET * max_false_positives;
  const lost = percent(rate, max_false_positives < 0.01 ? 2 : 1);
  return card(figure(title, lost, over ? `over the ${allowed}` : `against a ${allowed}`, over ? "warn" : ""));
}

function flow({ lag, backlog }, { frozen }, rate) {
  if (frozen) return card(figure("Learning", "Paused", "until it is resumed"));
  const behind = lag + backlog > Math.max(BEHIND_RECORDS, BEHIND_S * rate);
  if (behind) return card(figure("Learning", "Behind", `${count(lag + backlog)} waiting`, "warn"));
  if (rate === 0) return card(figure("Learning", "Up to date", "no labels arriving"));
  const speed = rate < 1 ? "under 1 label" : plural(Math.round(rate), "label");
  return card(figure("Learning", "Keeping up", rate === null ? "nothing much is waiting" : `${speed} a second`));
}

function health({ status, report, model }) {
  if (status.problems.length) return ["Not ready", "see the message above", "warn"];
  if (report.frozen) return ["Frozen", "it answers, and does not learn", "warn"];
  if (report.one_sided) return ["One-sided", "nearly all new labels are of one class", "warn"];
  if (status.dead_letters) return ["Running", `${plural(status.dead_letters, "record")} set aside`, "warn"];
  return ["Healthy", model.owned ? `${plural(report.drifts, "drift")} detected` : "as of another daemon's checkpoint", "good"];
}

export function showFigures(view) {
  const { tenant, report, status } = view;
  const budget = report.budget ? [budgetHeld(report.budget)] : [];
  const cards = [flow(status, report, pace(tenant, report.learned)), card(figure("Health", ...health(view)))];
  fill(byId("figures"), quality(report), ...budget, ...cards);
}
