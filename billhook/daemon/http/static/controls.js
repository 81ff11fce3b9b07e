// Freeze, resume and roll back; in the demo, start a campaign.

import { get, may, post } from "./api.js";
import { byId, count, element, say } from "./dom.js";

const NOTE_MS = 10_000;
let view, refresh, fading, rollingBack;

function note(text) {
  say(byId("outcome"), text);
  clearTimeout(fading);
  fading = setTimeout(() => say(byId("outcome"), ""), NOTE_MS);
}

/** `action` gives a sentence on what it did. */
function onClick(id, action) {
  byId(id).addEventListener("click", async () => {
    note(await action().catch((error) => `That did not work: ${error.message}`));
    refresh();
  });
}

onClick("campaign", async () => {
  await post("demo/campaign");
  return "A new campaign is imitating recent good mail. Watch the error jump, then fall.";
});

onClick("freeze", async () => {
  const { tenant, report } = view;
  await post(report.frozen ? "resume" : "freeze", { tenant });
  return report.frozen ? "Resumed: it is learning again." : "Frozen: it goes on answering. Until you resume it, its labels are held.";
});

onClick("roll-back", async () => {
  rollingBack = view.tenant;
  const versions = await get("versions", { tenant: rollingBack });
  if (!versions.length) return "No earlier version has been kept yet.";
  const option = ({ version, learned, timestamp_ms }) =>
    element("option", { value: version }, `${new Date(timestamp_ms).toLocaleString()}, after ${count(learned)} labels`);
  byId("version").replaceChildren(...versions.toReversed().map(option));
  byId("versions").showModal();
});

onClick("keep", async () => byId("versions").close());

onClick("confirm", async () => {
  const { value: version, text } = byId("version").selectedOptions[0];
  byId("versions").close();
  await post("rollback", { tenant: rollingBack, version });
  return `Rolled back to ${text}.`;
});

export function showControls(fresh, askAgain) {
  if (fresh.tenant !== view?.tenant) note("");
  [view, refresh] = [fresh, askAgain];
  const admin = may(view.status, "admin");
  byId("campaign").hidden = !(admin && view.source.generated);
  byId("roll-back").hidden = !admin;
  say(byId("freeze"), admin && view.report && (view.report.frozen ? "Resume" : "Freeze"));
}
