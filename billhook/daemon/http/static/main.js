// Polls the daemon and hands each answer to the panels. A panel is one module with a `show...`.

import { onAction } from "./actions.js";
import { ALL, pin, wantedPlace } from "./address.js";
import { Refused, get, hasToken, may, sparing } from "./api.js";
import { connection, isSilent, listen } from "./connection.js";
import { byId, duration, say } from "./dom.js";
import { onOverviewChange, overviewQuery, showOverview, showTabs, tabsQuery } from "./overview.js";
import { showUnnamed } from "./refusals.js";
import { showTenant } from "./tenant.js";

const [POLL_MS, MAX_POLL_MS] = [1000, 10_000];
const MAX_DRAWN_MEMBERS = 500; // The matrix grows as the square of this.
const SCREENS = ["loading", "sign-in", "starting", "overview", "tenant-view"];
const STATUS = { loading: "Connecting", live: "Live", unready: "Not ready", disconnected: "No answer", locked: "Signed out" };
const getTabs = sparing("overview", 3000);
const getAnatomy = sparing("anatomy", 3000);
const getFields = sparing("fields", 5000);
const getHeld = sparing("held", 3000);
let view, timer;
let latestRound = 0;

async function fetchModel(tenant, status) {
  const report = await get("report", { tenant });
  const drawn = report.members.length / (report.specialists.length || 1) <= MAX_DRAWN_MEMBERS;
  const listsHeld = report.held && report.owned && may(status, "admin");
  const spare = () => []; // The report is worth showing without these.
  const [versions, fieldReport, anatomies, held] = await Promise.all([
    get("versions", { tenant }),
    getFields({ tenant }, report.version).catch(() => null),
    drawn ? getAnatomy({ tenant }, report.version).catch(spare) : null,
    listsHeld ? getHeld({ tenant, limit: 5 }, report.held).catch(spare) : [],
  ]);
  return { report, versions, fieldReport, anatomies, held, refused: report.refused };
}

async function fetchTenant(tenant, status) {
  try {
    return await fetchModel(tenant, status);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    return { isNew: error.status === 404, problem: error.message, refused: await get("refusals", { tenant }) };
  }
}

async function fetchView(round) {
  const { status } = connection;
  const query = tabsQuery(status);
  const tabs = query ? (await getTabs(query, round)).rows : [];
  const place = wantedPlace() ?? (status.tenants > 1 ? ALL : tabs[0]?.tenant);
  if (place === ALL) {
    const [overview, refused] = await Promise.all([get("overview", overviewQuery()), get("refusals", { limit: 20 })]);
    return { place, tabs, overview, refused };
  }
  const tenant = place ?? "default";
  return { place, tabs, tenant, ...(await fetchTenant(tenant, status)) };
}

function state() {
  if (connection.isLocked) return "locked";
  if (isSilent()) return "disconnected";
  if (!connection.status) return "loading";
  return connection.status.problems.length ? "unready" : "live";
}

function screen(now) {
  if (now === "locked") return "sign-in";
  if (now === "unready" && !connection.status.tenants) return "starting";
  if (!view) return now === "unready" ? "starting" : "loading";
  return view.overview ? "overview" : "tenant-view";
}

function trouble(now) {
  const { status, failure, heardAt } = connection;
  if (now === "unready") return `Not ready: ${status.problems.join("; ")}`;
  if (now !== "disconnected") return "";
  const silence = heardAt ? `The daemon has not answered for ${duration(Date.now() - heardAt)}` : "Cannot reach the daemon";
  return `${silence}${failure && ` (${failure})`}. Still trying.`;
}

function show() {
  const [now, { status }] = [state(), connection];
  const shown = screen(now);
  const asksAnew = shown === "sign-in" && byId("sign-in").hidden;
  for (const id of SCREENS) byId(id).hidden = id !== shown;
  if (asksAnew) byId("token").focus();
  document.body.dataset.state = now;
  say(byId("status"), STATUS[now]);
  say(byId("trouble"), shown !== "starting" && trouble(now));
  say(byId("waiting-for"), shown === "starting" && trouble(now));
  say(byId("role"), hasToken() && status && `Role: ${status.role}`);
  byId("sign-out").hidden = !hasToken();
  const hasFigures = shown === "overview" || shown === "tenant-view";
  byId("tabs").hidden = !hasFigures;
  showUnnamed(hasFigures ? status.unnamed : []);
  if (!hasFigures) return;
  const whole = { ...view, status, isSilent: now === "disconnected" };
  showTabs(whole);
  (view.overview ? showOverview : showTenant)(whole);
}

async function refresh() {
  clearTimeout(timer);
  const round = ++latestRound;
  const started = performance.now();
  const canAsk = connection.status && !connection.isLocked && !document.hidden;
  const fresh = canAsk && (await fetchView(round).catch(() => null)); // The old view stays, and its age shows.
  if (round !== latestRound) return; // The reader has gone elsewhere meanwhile.
  // A daemon that is slow to answer is asked less often. The overview's time is all its own work.
  const rest = fresh ? (fresh.overview ? 10 : 3) * (performance.now() - started) : 0;
  timer = setTimeout(refresh, Math.min(MAX_POLL_MS, Math.max(POLL_MS, rest)));
  if (!fresh) return;
  view = fresh;
  pin(view.place);
  show();
}

addEventListener("hashchange", () => {
  view = null; // Its buttons would act on the tenant that was left.
  show();
  refresh();
});
document.addEventListener("visibilitychange", refresh);
onAction(show, refresh);
onOverviewChange(refresh);
let hasBegun = false;
listen(() => {
  show();
  if (hasBegun || !connection.status) return;
  hasBegun = true;
  refresh();
});
