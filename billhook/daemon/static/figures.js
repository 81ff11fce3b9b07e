// The headline figures of one tenant.

import { byId, count, element, percent } from "./dom.js";

const PACE_WINDOW_MS = 10_000;
let samples = [];

function pace(tenant, learned) {
  const now = performance.now();
  samples = samples.filter((s) => s.tenant === tenant && s.learned <= learned && now - s.at < PACE_WINDOW_MS);
  samples.push({ tenant, learned, at: now });
  const elapsed_s = (now - samples[0].at) / 1000;
  if (elapsed_s < 0.9) return "so far";
  const rate = (learned - samples[0].learned) / elapsed_s;
  if (!rate) return "none arriving now";
  return rate < 1 ? "under 1 a second" : `${count(rate)} a second`;
}

function figure(title, value, detail) {
  return element(
    "div",
    { class: "card" },
    element("dt", {}, title),
    element("dd", { class: "value" }, value),
    element("dd", { class: "hint" }, detail),
  );
}

export function showFigures(tenant, report) {
  const { learned, scored, wrong, members, drifted_at, prunes } = report;
  const voters = members.filter((member) => member.state === "voting").length;
  const overall = scored ? `${percent(wrong / scored)} since the start` : "nothing scored yet";
  const latest = drifted_at.length ? `last at label ${count(drifted_at.at(-1))}` : "none detected";
  byId("figures").replaceChildren(
    figure("Recent error", percent(report.error), overall),
    figure("Labels learned", count(learned), pace(tenant, learned)),
    figure("Members voting", `${voters} of ${members.length}`, `after ${count(prunes)} ${prunes === 1 ? "prune" : "prunes"}`),
    figure("Drifts", count(report.drifts), latest),
  );
}
