// Teach a tenant from a file that is chosen, or dropped on the box.

import { carryOut } from "./actions.js";
import { may, post } from "./api.js";
import { byId, count, element, fill, hint, plural } from "./dom.js";

const [panel, form, picker, result] = ["upload", "upload-form", "file", "uploaded"].map(byId);
let view;

function describe({ accepted, rejected, reasons, stopped }, name, tenant) {
  return [
    element("p", { class: "note hint" }, `${name}: ${plural(accepted, "record")} given to “${tenant}”, and ${count(rejected)} left out.`),
    ...reasons.map((reason) => hint(reason)),
    ...(stopped ? [element("p", { class: "trouble" }, `Reading stopped: ${stopped}`)] : []),
  ];
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [{ tenant }, [file]] = [view, picker.files];
  const query = { tenant, name: file.name, label: byId("label-column").value, label_as: byId("label-as").value.trim() };
  fill(result);
  try {
    const answer = await carryOut(tenant, `learn ${file.name}`, () => post("trial/file", query, file));
    picker.value = ""; // Records without ids would count again.
    fill(result, ...describe(answer, file.name, tenant));
  } catch (error) {
    fill(result, element("p", { class: "trouble" }, error.message));
  }
});

for (const type of ["dragover", "drop"]) {
  byId("trial-card").addEventListener(type, (event) => {
    if (panel.hidden || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "dragover") return;
    picker.files = event.dataTransfer.files;
    panel.open = true;
  });
}

export function showUpload(fresh) {
  if (fresh.tenant !== view?.tenant) {
    form.reset();
    fill(result);
    panel.open = !fresh.report;
    byId("label-column").value = fresh.status.label_field;
  }
  view = fresh;
  panel.hidden = !may(view.status, "learn");
}
