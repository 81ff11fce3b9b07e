// Freeze, resume and roll back; in the demo, start a campaign.

import { isBusy, note, order } from "./actions.js";
import { may, post } from "./api.js";
import { byId, onPress, say } from "./dom.js";
import { rollBack } from "./versions.js";

let view;

onPress(byId("campaign"), async () => {
  const started = () => "A new campaign is imitating recent good mail. Watch the error rise, then fall.";
  note(await post("demo/campaign", { tenant: view.tenant }).then(started, (error) => `That did not work: ${error.message}`));
});

onPress(byId("freeze"), () => {
  const { tenant, report } = view;
  if (report.frozen) return order(tenant, `resume “${tenant}”`, () => post("resume", { tenant }), `“${tenant}” is learning again.`);
  order(tenant, `freeze “${tenant}”`, () => post("freeze", { tenant }), `“${tenant}” is frozen. It goes on answering, and holds its labels.`);
});

onPress(byId("roll-back"), () => rollBack(view));

export function showControls(fresh) {
  view = fresh;
  const mayAct = view.report && may(view.status, "admin");
  byId("campaign").hidden = !(mayAct && view.source.generated);
  byId("roll-back").hidden = !mayAct;
  say(byId("freeze"), mayAct && (view.report.frozen ? "Resume" : "Freeze"));
  say(byId("no-controls"), view.report && !mayAct && "Freezing and rolling back need an admin token.");
  for (const each of document.querySelectorAll(".acts")) each.disabled = isBusy(view);
}
