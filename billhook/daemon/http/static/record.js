// A form of a table's own fields, which writes its record into the box as JSON.

import { byId, element, fill } from "./dom.js";

const OPEN_UP_TO = 12;
const [panel, inputs, message] = ["record", "record-fields", "message"].map(byId);
let shownFor, shownNames;

export function showRecord({ tenant, report, fieldReport }) {
  const fields = (fieldReport?.fields ?? []).filter(({ read_as }) => read_as !== "ignored");
  panel.hidden = !fields.length || report.is_text;
  if (!fields.length) return;
  if (tenant !== shownFor) {
    panel.open = fields.length <= OPEN_UP_TO;
    const texts = fields.filter(({ read_as }) => read_as === "text").map(({ name }) => name);
    byId("field").value = texts.includes("text") ? "text" : (texts[0] ?? "text");
  }
  shownFor = tenant;
  // By name, since the order of importance changes while the reader types.
  const names = fields.map(({ name }) => name).sort(new Intl.Collator("en", { numeric: true }).compare);
  if (JSON.stringify(names) === shownNames) return;
  shownNames = JSON.stringify(names);
  fill(inputs, ...names.map((name) => element("label", { class: "hint" }, name, element("input", { "data-field": name }))));
}

inputs.addEventListener("input", () => {
  const filled = [...inputs.querySelectorAll("input")].filter(({ value }) => value.trim());
  message.value = filled.length ? JSON.stringify(Object.fromEntries(filled.map(({ dataset, value }) => [dataset.field, value]))) : "";
  byId("form").value = "auto";
});
