// The report on a tenant's fields, and the fields or words that moved at its latest drift.

import { byId, capitalised, count, element, fill, hint, percent, say, shareBar, table } from "./dom.js";

const MAX_FIELDS = 8;
const MOVED = { values: "its values", relation: "how it bears on the label" };

function movedWords(words) {
  const title = ({ label, before, after }) =>
    label === null ? `In ${after > before ? "more" : "fewer"} of the messages:` : `Messages with these words are now more often ${label}:`;
  const item = ({ word, before, after }) => element("li", {}, element("b", {}, word), ` ${percent(before, 0)} → ${percent(after, 0)}`);
  return [...Map.groupBy(words, title)].map(([text, group]) => {
    const tone = group[0].after > group[0].before ? "against" : "for";
    return element("ul", { class: `reasons ${tone}` }, element("li", { class: "hint" }, text), ...group.map(item));
  });
}

function moved({ fields, words }) {
  if (!fields.length && !words.length) return [hint("No single field or word stands out. The labels may have changed, or several fields at once.")];
  const rows = fields.map(({ name, what, shift }) => [name, MOVED[what], shareBar(shift)]);
  return [...(rows.length ? [table(["Field", "What moved", "How far"], rows)] : []), ...movedWords(words)];
}

function showDrift({ drifted_at, learned }, drift) {
  byId("drift-card").hidden = !drifted_at.length;
  if (!drifted_at.length) return;
  const at = drifted_at.at(-1);
  say(byId("drift-when"), `The latest drift was detected at label ${count(at)}, and ${count(learned - at)} have been learned since.`);
  fill(byId("drift"), ...(drift ? moved(drift) : [hint("The records from around it are too few to compare.")]));
}

function fieldTable(fields) {
  const row = ({ name, read_as, missing, importance, drifted }) => [
    name,
    read_as + (drifted ? ", drifted" : ""),
    percent(missing, 0),
    importance === null ? "–" : shareBar(importance),
  ];
  return table(["Field", "Read as", "Missing", "Importance"], fields.map(row));
}

export function showFields({ report, fieldReport }) {
  const { fields = [], warnings = [], drift } = fieldReport ?? {};
  showDrift(report, drift);
  byId("fields-card").hidden = !fields.length;
  if (!fields.length) return;
  say(byId("fields-age"), `Importance is how far answers move when a field is shuffled. As of label ${count(fieldReport.learned)}.`);
  const cautions = warnings.map(({ message }) => element("p", { class: "trouble" }, `${capitalised(message)}.`));
  const rest = fields.slice(MAX_FIELDS);
  fill(byId("fields"), ...cautions, fieldTable(fields.slice(0, MAX_FIELDS)));
  byId("more-fields").hidden = !rest.length;
  fill(byId("more-fields"), element("summary", {}, `${count(rest.length)} more`), fieldTable(rest));
}
