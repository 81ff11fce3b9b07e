// Polls the daemon and hands each answer to the panels. A panel is one module with a `show...`.

import { fetchOverview, fetchReport } from "./api.js";
import { showHistory } from "./chart.js";
import { byId, say } from "./dom.js";
import { showFigures } from "./figures.js";
import { showMembers } from "./members.js";
import { chosenTenant, showTenants } from "./tenants.js";

const POLL_MS = 1000;
const STATUS = { live: "Live", unready: "Not ready", disconnected: "Disconnected" };
let timer;
let latestRound = 0;

function showStatus(state, trouble) {
  byId("status").dataset.state = state;
  say(byId("status"), STATUS[state]);
  say(byId("trouble"), trouble);
  byId("loading").hidden = true;
  byId("models").classList.toggle("stale", state === "disconnected");
}

function showTenant(tenant, source, { report, problem }) {
  say(byId("tenant"), tenant);
  say(byId("about"), source?.about);
  say(byId("warning"), source?.warning);
  say(byId("ended"), source?.ended);
  say(byId("no-report"), problem && `The daemon has no report on this tenant: ${problem}`);
  byId("report").hidden = !report;
  if (!report) return;
  showFigures(tenant, report);
  showHistory(report);
  showMembers(report);
}

async function fetchView() {
  const overview = await fetchOverview();
  if (!overview.models.length) return overview;
  const tenant = chosenTenant(overview.models);
  return { ...overview, tenant, answer: await fetchReport(tenant) };
}

function show({ problems, models, sources, tenant, answer }) {
  const trouble = problems.length ? `Not ready: ${problems.join("; ")}` : "";
  showStatus(trouble ? "unready" : "live", models.length ? trouble : "");
  say(byId("waiting-for"), trouble);
  byId("starting").hidden = models.length > 0 || !trouble;
  byId("empty").hidden = models.length > 0 || Boolean(trouble);
  byId("models").hidden = !models.length;
  if (!models.length) return;
  showTenants(models, tenant);
  showTenant(tenant, sources.get(tenant), answer);
}

async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  const round = ++latestRound;
  const started = performance.now();
  const { view, error } = await fetchView().then((view) => ({ view }), (error) => ({ error }));
  if (round !== latestRound) return; // The reader chose another tenant meanwhile.
  // A daemon that is slow to answer is asked less often.
  timer = setTimeout(refresh, Math.max(POLL_MS, error ? 0 : 3 * (performance.now() - started)));
  if (view) show(view);
  else showStatus("disconnected", `Cannot reach the daemon, and still trying (${error.message}).`);
}

byId("first-command").textContent = `billhook send FILE --url ${new URL(".", location.href)}`;
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
