// Records that were refused, by tenant and kind of reason.

import { linkTo } from "./address.js";
import { ageOf } from "./connection.js";
import { ago, byId, capitalised, count, element, fill, hint, plural, say, sum, table } from "./dom.js";

export function refusalTable(refused, withTenants) {
  const whose = ({ tenant }) => (tenant ? element("a", { href: linkTo(tenant) }, tenant) : "cannot be told");
  const row = (each) => [capitalised(each.reason), ...(withTenants ? [whose(each)] : []), count(each.records), ago(ageOf(each.last_ms))];
  return table(["Reason", ...(withTenants ? ["Tenant"] : []), "Records", "Latest"], refused.map(row));
}

export function showRefusals({ refused, status }) {
  byId("refusals-card").hidden = !refused.length;
  const kept = `The daemon keeps ${plural(status.dead_letters, "dead letter")} in all, which “billhook dead-letters” lists and resends.`;
  fill(byId("refusals"), refusalTable(refused, false), ...(status.dead_letters ? [hint(kept)] : []));
}

/** These belong to no tenant, so they are told on every screen. */
export function showUnnamed(refused) {
  const kinds = refused.map(({ reason, records }) => `${reason} (${count(records)})`).join("; ");
  const total = plural(sum(refused.map(({ records }) => records)), "record");
  say(byId("unnamed"), refused.length && `Refused, too damaged to name a tenant: ${total}. Why: ${kinds}.`);
}
