// Every tenant in one table, worst first. The daemon sorts and searches, and sends one page of rows.

import { ALL, linkTo } from "./address.js";
import { may } from "./api.js";
import { ageOf } from "./connection.js";
import { ago, badge, button, byId, count, element, fill, hint, onPress, percent, plural, say } from "./dom.js";
import { refusalTable } from "./refusals.js";

const PAGE_ROWS = 50;
const MAX_TABS = 8;
const COLUMNS = { tenant: "Tenant", health: "Health", error: "Error", trend: "Trend", learned: "Labels", last_label_ms: "Last label" };
const LEVELS = { critical: "critical", warning: "with a warning", notice: "with a notice", ok: "healthy" };
const search = byId("search");
const query = { sort: "health", reverse: false, offset: 0, limit: PAGE_ROWS };
let askAgain;

export const overviewQuery = () => ({ ...query, search: search.value });
export const onOverviewChange = (listener) => (askAgain = listener);

/** `n` means nothing to the daemon. It makes a change in the number of tenants show at once. */
export const tabsQuery = ({ tenants }) => (tenants && tenants <= MAX_TABS ? { sort: "tenant", n: tenants } : null);

export function showTabs({ tabs, place, status }) {
  const tab = (to, ...text) => element("li", {}, element("a", { href: linkTo(to), "aria-current": to === place }, ...text));
  const all = tab(ALL, element("strong", {}, "All tenants"), element("span", { class: "hint" }, count(status.tenants)));
  const each = tabs.map(({ tenant, health_level }) => tab(tenant, badge(health_level, ""), element("strong", { title: tenant }, tenant)));
  fill(byId("tabs").firstElementChild, all, ...each);
}

function trend(points) {
  if (points === null) return "–";
  return Math.abs(points) < 0.005 ? "steady" : `${points > 0 ? "▲" : "▼"} ${(100 * Math.abs(points)).toFixed(1)} points`;
}

function row(each, { sources }, isSilent) {
  const about = Object.hasOwn(sources, each.tenant) ? [hint(sources[each.tenant].about)] : [];
  const cells = [
    [element("a", { href: linkTo(each.tenant) }, each.tenant), ...about],
    [isSilent ? badge("unknown", "Unknown") : badge(each.health_level, each.title)],
    [percent(each.error)],
    [trend(each.trend)],
    [count(each.learned)],
    [each.last_label_ms ? ago(ageOf(each.last_label_ms)) : "–"],
  ];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, ...cell)));
}

function showOrder() {
  for (const cell of byId("columns").children) {
    // Each column starts with what needs attention most, which for names and times is the least.
    const ascends = ["tenant", "last_label_ms"].includes(query.sort) !== query.reverse;
    cell.ariaSort = cell.firstChild.value === query.sort ? (ascends ? "ascending" : "descending") : null;
  }
}

function paging({ matching, rows, offset }, status) {
  const name = search.value.trim();
  if (!matching && name && may(status, "learn")) {
    return [hint("No tenant matches. ", element("a", { href: linkTo(name) }, `Start one named “${name}”`))];
  }
  if (!matching) return [hint(name ? "No tenant matches." : "There are no tenants yet.")];
  const step = (text, to) => button(text, to, to >= 0 && to < matching ? {} : { disabled: "" });
  const steps = matching > PAGE_ROWS ? [step("Previous", offset - PAGE_ROWS), step("Next", offset + PAGE_ROWS)] : [];
  return steps.length ? [hint(`${count(offset + 1)} to ${count(offset + rows.length)} of ${count(matching)}`), ...steps] : [];
}

export function showOverview({ overview, refused, status, isSilent }) {
  const levels = Object.entries(LEVELS).filter(([level]) => overview.levels[level] && !isSilent);
  const tally = levels.map(([level, words]) => `${count(overview.levels[level])} ${words}`).join(", ");
  say(byId("tally"), `${plural(overview.total, "tenant")}${tally && `: ${tally}`}. As of ${ago(ageOf(overview.as_of_ms))}.`);
  showOrder();
  fill(byId("tenants"), ...overview.rows.map((each) => row(each, status, isSilent)));
  fill(byId("paging"), ...paging(overview, status));
  byId("all-refused-card").hidden = !refused.length;
  fill(byId("all-refused"), refusalTable(refused, true));
}

function change(changes) {
  Object.assign(query, { offset: 0 }, changes);
  askAgain();
}

byId("columns").append(...Object.entries(COLUMNS).map(([key, title]) => element("th", {}, button(title, key))));
onPress(byId("columns"), ({ value }) => change({ sort: value, reverse: value === query.sort && !query.reverse }));
onPress(byId("paging"), ({ value }) => change({ offset: Number(value) }));
search.addEventListener("input", () => change({}));
