// Polls the daemon and hands each answer to the panels. A panel is one module with a `show...`.

import { Refused, dropToken, get, hasToken, keepToken, may, sparing } from "./api.js";
import { showHistory } from "./chart.js";
import { showControls } from "./controls.js";
import { byId, plural, say } from "./dom.js";
import { chosenEnsemble, showEnsemble } from "./ensemble.js";
import { showFigures } from "./figures.js";
import { showTables } from "./tables.js";
import { chosenTenant, showTenants } from "./tenants.js";
import { showTrial } from "./trial.js";

const POLL_MS = 1000;
const MAX_DRAWN_MEMBERS = 500; // The matrix grows as the square of this.
const SCREENS = ["loading", "sign-in", "starting", "empty", "models"];
const STATUS = { live: "Live", unready: "Not ready", disconnected: "Disconnected", locked: "Signed out" };
const getModels = sparing("models", 5000);
const getAnatomy = sparing("anatomy", 3000);
const getReasons = sparing("dead-letters/reasons", 5000);
let timer;
let latestRound = 0;

async function fetchTenant(tenant) {
  try {
    const report = await get("report", { tenant });
    const drawn = report.members.length / (report.specialists.length || 1) <= MAX_DRAWN_MEMBERS;
    return { report, anatomies: drawn ? await getAnatomy({ tenant }, report.version) : [] };
  } catch (error) {
    if (error instanceof Refused && error.status !== 401) return { problem: error.message };
    throw error;
  }
}

async function fetchView(round) {
  const status = await get("status");
  const unready = (error) => (error.status === 503 ? [] : Promise.reject(error));
  // `n` means nothing to the daemon. It makes a change in the number of tenants show at once.
  const models = await getModels({ digest: false, n: status.tenants }, round).catch(unready);
  const wantsReasons = status.dead_letters && may(status, "admin");
  const reasons = wantsReasons ? await getReasons({}, round).catch(unready) : [];
  if (!models.length) return { status, models, reasons };
  const model = chosenTenant(models);
  const source = Object.hasOwn(status.sources, model.tenant) ? status.sources[model.tenant] : {};
  return { status, models, reasons, model, source, tenant: model.tenant, ...(await fetchTenant(model.tenant)) };
}

function showScreen(screen, state, trouble = "") {
  for (const id of SCREENS) byId(id).hidden = id !== screen;
  byId("status").dataset.state = state;
  say(byId("status"), STATUS[state]);
  say(byId("trouble"), trouble);
  byId("models").classList.toggle("stale", state === "disconnected");
  byId("sign-out").hidden = !hasToken();
}

function showTenant(view) {
  const { tenant, source, report, problem } = view;
  showTenants(view.models, tenant, report?.learned);
  say(byId("tenant"), tenant);
  for (const id of ["about", "warning", "ended"]) say(byId(id), source[id]);
  say(byId("no-report"), problem && `The daemon has no report on this tenant: ${problem}`);
  byId("report").hidden = !report;
  showControls(view, refresh);
  if (!report) return;
  showFigures(view);
  showHistory(report, view.anatomies);
  showTrial(view);
  showEnsemble(view);
  showTables(view, chosenEnsemble());
}

function show(view) {
  const { problems, dead_letters } = view.status;
  const trouble = problems.length ? `Not ready: ${problems.join("; ")}` : "";
  const state = trouble ? "unready" : "live";
  if (view.models.length) {
    showScreen("models", state, trouble);
    return showTenant(view);
  }
  showScreen(trouble ? "starting" : "empty", state);
  say(byId("waiting-for"), trouble);
  const why = view.reasons.length ? `: ${view.reasons[0].reason}` : ".";
  say(byId("all-refused"), dead_letters && `${plural(dead_letters, "record")} set aside${why}`);
}

function askForToken() {
  say(byId("refused"), hasToken() && "The daemon does not know that token.");
  dropToken();
  showScreen("sign-in", "locked");
  byId("token").focus();
}

async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  const round = ++latestRound;
  const started = performance.now();
  const { view, error } = await fetchView(round).then((view) => ({ view }), (error) => ({ error }));
  if (round !== latestRound) return; // The reader chose another tenant meanwhile.
  if (error?.status === 401) return askForToken();
  // A daemon that is slow to answer is asked less often.
  timer = setTimeout(refresh, Math.max(POLL_MS, error ? 0 : 3 * (performance.now() - started)));
  if (view) return show(view);
  const trouble = `Cannot reach the daemon, and still trying (${error.message}).`;
  showScreen(byId("models").hidden ? null : "models", "disconnected", trouble);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  event.target.reset();
  refresh();
});
byId("sign-out").addEventListener("click", () => {
  dropToken();
  location.reload();
});
byId("first-command").textContent = `billhook send FILE --url ${new URL(".", location.href)}`;
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
