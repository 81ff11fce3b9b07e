// The daemon's verdict on the tenant, what to do about it, and how old all the figures are.

import { ageOf } from "./connection.js";
import { ago, badge, byId, element, fill, hint, say } from "./dom.js";

const OLD_MS = 15_000;

function age({ report, status }) {
  const asOf = `Figures as of ${ago(ageOf(report.as_of_ms))}`;
  const whose = status.in_group ? "from a checkpoint of the daemon that owns this tenant" : "from the last checkpoint, until the daemon is ready";
  const label = report.last_label_ms ? ` Last label ${ago(ageOf(report.last_label_ms))}.` : "";
  return `${asOf}${report.owned ? "" : `, ${whose}`}.${label}`;
}

function withoutModel({ tenant, place, isNew, problem }) {
  if (!isNew) return { level: "critical", title: "No report", summary: `The daemon has no report on this tenant: ${problem}.` };
  const advice = `Teach it a few messages or a file below, or send labels: billhook send FILE --url ${new URL(".", location.href)}`;
  if (!place) return { level: "notice", title: "Nothing learned yet", summary: "A tenant is one model, and its first label creates it.", advice };
  const summary = `No tenant is named “${tenant}”. The name may be mistyped, or the tenant may have been deleted.`;
  return { level: "notice", title: "No such tenant", summary, advice: "Choose another under All tenants, or teach below to create this one." };
}

function findings(view) {
  const { report, isSilent } = view;
  if (!report) return [withoutModel(view)];
  const isOld = isSilent || (report.owned && ageOf(report.as_of_ms) > OLD_MS);
  const summary = "The daemon has sent no fresh figures, and those below may no longer be true.";
  return isOld ? [{ level: "unknown", title: "Unknown", summary, advice: "Check that the daemon is running." }] : report.findings;
}

export function showHealth(view) {
  const [worst, ...others] = findings(view);
  const next = ({ advice }) => (advice ? [" ", element("strong", {}, advice)] : []);
  byId("health").dataset.level = worst.level;
  say(byId("health-title"), worst.title);
  fill(
    byId("findings"),
    element("p", {}, worst.summary, ...next(worst)),
    ...others.map((each) => hint(badge(each.level, each.title), " ", each.summary, ...next(each))),
  );
  say(byId("age"), view.report && age(view));
}
