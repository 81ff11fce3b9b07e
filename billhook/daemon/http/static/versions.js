// The versions that are kept, with their errors, and the way back to one.

import { confirmed, note, order } from "./actions.js";
import { post } from "./api.js";
import { ageOf } from "./connection.js";
import { ago, byId, count, element, fill, hint, percent, table } from "./dom.js";

const LISTED = 6;

function versionTable({ report }, versions, choice = () => []) {
  const row = (each) => {
    const isCurrent = each.version === report.version;
    const notes = [...(isCurrent ? ["the current model"] : []), ...each.kept_for].join(", ");
    const stored = element("label", {}, ...choice(each, isCurrent), ago(ageOf(each.timestamp_ms)), ...(notes ? [element("span", { class: "hint" }, ` · ${notes}`)] : []));
    return [stored, count(each.learned), percent(each.error), String(each.version)];
  };
  return table(["Stored", "Labels", "Error", "Version"], versions.toReversed().map(row));
}

export function showVersions(view) {
  const older = view.versions.length - LISTED;
  const more = older > 0 ? [hint(`and ${count(older)} older, under Roll back`)] : [];
  fill(byId("versions"), versionTable(view, view.versions.slice(-LISTED)), ...more);
}

export async function rollBack(view) {
  const { tenant, versions, report } = view;
  if (versions.every(({ version }) => version === report.version)) return note(`No earlier version of “${tenant}” has been kept yet.`);
  const choice = ({ version }, isCurrent) => [
    element("input", { type: "radio", name: "version", value: version, [isCurrent ? "disabled" : "required"]: "" }),
  ];
  const form = await confirmed({
    title: `Roll back “${tenant}”`,
    text: "Choose a version. The model returns to it, and forgets the labels that it has learned since.",
    verb: "Roll back",
    choices: [versionTable(view, versions, choice)],
  });
  if (!form) return;
  const { version, learned } = versions.find((each) => each.version === Number(form.get("version")));
  const done = `“${tenant}” is back at the version that had learned ${count(learned)} labels.`;
  order(tenant, `roll back “${tenant}”`, () => post("rollback", { tenant, version }), done);
}
