// At a glance: how good is it, and is it keeping up.

import { bar, byId, count, element, fill, hint, percent, plural } from "./dom.js";

const PACE_WINDOW_MS = 10_000;
const BEHIND_RECORDS = 2000;
const FEW_RECORDS = 100;
const RARE_SHARE = 0.2;
const BEHIND_S = 5;
let samples = [];

/** Labels a second, or null until there are two samples. */
function pace({ tenant, learned, as_of_ms: at }) {
  samples = samples.filter((s) => s.tenant === tenant && s.learned <= learned && s.at < at && at - s.at < PACE_WINDOW_MS);
  samples.push({ tenant, learned, at });
  const elapsed_s = (at - samples[0].at) / 1000;
  return elapsed_s < 0.9 ? null : (learned - samples[0].learned) / elapsed_s;
}

const figure = (title, value, detail, tone = "") =>
  element("div", {}, element("h3", {}, title), element("p", { class: `value ${tone}` }, value), hint(detail));
const card = (...children) => element("section", { class: "card" }, ...children);

function quality({ error, whole_pool_error, last_label_error, scored, wrong, withheld, error_note }) {
  if (withheld) return card(figure("Recent error", "No answers", "it has no error until it gives labels"));
  if (error === null) return card(figure("Recent error", "Unknown", error_note ? "the labels are not a fair sample" : "it needs labels of two classes"));
  const rivals = [
    ["billhook", error, "good"],
    ["unpruned pool", whole_pool_error, "pool"],
    ["repeat the last label", last_label_error, "last"],
  ];
  const worst = Math.max(...rivals.map(([, rate]) => rate));
  const cells = rivals.flatMap(([name, rate, tone]) => [element("span", {}, name), bar(rate / worst, tone), element("b", {}, percent(rate))]);
  const overall = scored < FEW_RECORDS ? `only ${plural(scored, "record")} scored` : `last ${count(Math.min(1000, scored))} labels; ${percent(wrong / scored)} in all`;
  return card(figure("Recent error", percent(error), overall), element("div", { class: "rivals" }, ...cells));
}

function budgetHeld({ budget: { good_label, max_false_positives, rate, good_labels }, findings, is_text }) {
  const allowed = `${+(100 * max_false_positives).toFixed(2)}% budget`;
  const title = is_text && good_label === "ham" ? "Good mail lost" : "False positives";
  if (rate === null) return card(figure(title, "Not measurable", `on ${count(good_labels)} recent “${good_label}” labels; ${allowed}`));
  const over = findings.some(({ state }) => state === "over_budget");
  const lost = percent(rate, max_false_positives < 0.01 ? 2 : 1);
  return card(figure(title, lost, over ? `over the ${allowed}` : `against a ${allowed}`, over ? "warn" : ""));
}

/** With a rare class the error says little, since never naming that class errs seldom too. */
function ranking({ auc, pr_auc, classes }) {
  const [rarest] = classes.toSorted((a, b) => a.share - b.share);
  if (auc === null || rarest.share > RARE_SHARE) return [];
  const detail = `PR-AUC ${pr_auc.toFixed(2)}; “${rarest.label}” is ${percent(rarest.share)} of labels`;
  return [card(figure("Ranking", `AUC ${auc.toFixed(3)}`, detail))];
}

function flow({ report, status: { lag, backlog, problems }, isSilent }) {
  if (isSilent) return ["Unknown", "the daemon does not answer"];
  if (problems.length) return ["Interrupted", "see the message above", "warn"];
  if (lag === null) return ["Unknown", "Kafka has not said how much is waiting", "warn"];
  const rate = pace(report);
  if (lag + backlog > Math.max(BEHIND_RECORDS, BEHIND_S * rate)) return ["Behind", `${count(lag + backlog)} waiting`, "warn"];
  if (report.frozen || report.quarantine) return ["Paused", "new labels are held"];
  if (!report.owned) return ["Elsewhere", "another daemon of the group learns it"];
  if (!rate) return lag + backlog ? ["Catching up", `${count(lag + backlog)} waiting`] : ["Up to date", "nothing is waiting"];
  return ["Keeping up", `${rate < 1 ? "under 1 label" : plural(Math.round(rate), "label")} a second`];
}

export function showFigures(view) {
  const { report } = view;
  const budget = report.budget && report.cutoff !== null ? [budgetHeld(report)] : [];
  fill(byId("figures"), quality(report), ...ranking(report), ...budget, card(figure("Learning", ...flow(view))));
}
