// One tenant's screen: its state and the next step first, and the ensemble's anatomy last.

import { showPending } from "./actions.js";
import { showChallenger } from "./challenger.js";
import { showHistory } from "./chart.js";
import { showControls } from "./controls.js";
import { byId, say } from "./dom.js";
import { showEnsemble } from "./ensemble.js";
import { showFields } from "./fields.js";
import { showFigures } from "./figures.js";
import { showHealth } from "./health.js";
import { showLabels } from "./labels.js";
import { showRecord } from "./record.js";
import { showRefusals } from "./refusals.js";
import { showTables } from "./tables.js";
import { showTrial } from "./trial.js";
import { showUpload } from "./upload.js";
import { showVersions } from "./versions.js";

let drawn;

export function showTenant(fresh) {
  const { tenant, report, status } = fresh;
  const view = { ...fresh, source: Object.hasOwn(status.sources, tenant) ? status.sources[tenant] : {} };
  say(byId("tenant"), tenant);
  for (const id of ["about", "warning", "ended"]) say(byId(id), view.source[id]);
  byId("tenant-view").classList.toggle("no-model", !report);
  for (const showPanel of [showHealth, showControls, showPending, showTrial, showRecord, showUpload, showRefusals]) showPanel(view);
  if (!report) return;
  for (const showPanel of [showFigures, showLabels, showVersions]) showPanel(view);
  if (report === drawn) return; // The rest tell no age, so they change only with the report.
  drawn = report;
  for (const showPanel of [showHistory, showChallenger, showFields, showTables, showEnsemble]) showPanel(view);
}
