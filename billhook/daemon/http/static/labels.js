// Where a tenant's labels went, those that are held, and whose reports disagree with the model.

import { confirmed, order } from "./actions.js";
import { may, post } from "./api.js";
import { button, byId, count, fill, hint, onPress, plural, say, table } from "./dom.js";

const GIST_CHARS = 70;
const MAX_MAILBOXES = 6;
let view;

function fates({ learned, late, labels, held }) {
  const rows = [
    ["Learned", learned],
    ["Matched to an earlier prediction", late.matched],
    ["Waiting for their record", late.waiting],
    ["Implied by silence", labels.implied],
    ["Held since a freeze", held],
    ["Dropped, as their record had gone", late.unmatched],
  ];
  const rarer = [
    ["Corrections of an earlier label", labels.corrected],
    ["Repeats, which changed nothing", labels.duplicate],
    ["Withdrawn", labels.withdrawn],
    ["Held, then discarded", labels.discarded],
  ];
  const cells = [...rows, ...rarer.filter(([, number]) => number)].map(([name, number]) => [name, count(number)]);
  const predictions = `${plural(late.kept, "prediction")} waiting for a label; ${count(late.expired)} expired without one.`;
  return [table([], cells), hint(predictions)];
}

function showHeld({ report, held, status }) {
  byId("held-card").hidden = !report.held;
  const how = report.frozen ? "They can be learned once the tenant is resumed." : "They stay held until you learn or discard them.";
  say(byId("held-count"), `${plural(report.held, "label")} came during a freeze. ${how}`);
  const gist = ({ record }) => String(record.subject ?? record.text ?? JSON.stringify(record)).slice(0, GIST_CHARS);
  const rows = held.map((each) => [gist(each), each.mailbox ?? "", String(each.label ?? "withdrawal")]);
  fill(byId("held"), ...(rows.length ? [table(["The first of them", "Mailbox", "Label"], rows)] : []));
  byId("learn-held").hidden = report.frozen || !may(status, "admin");
  byId("discard-held").hidden = !may(status, "admin");
}

function showMailboxes({ report: { mailboxes, n_mailboxes }, status }) {
  byId("mailboxes-card").hidden = !n_mailboxes;
  const action = (name) => (may(status, "admin") ? button("Withdraw…", name, { "aria-label": `Withdraw the reports of ${name}` }) : "");
  const row = ({ name, reports, disagreed }) => [name, `${count(disagreed)} of ${count(reports)}`, action(name)];
  const rows = mailboxes.slice(0, MAX_MAILBOXES).map(row);
  const others = n_mailboxes > rows.length ? [hint(`and ${count(n_mailboxes - rows.length)} more`)] : [];
  fill(byId("mailboxes"), table(["Mailbox", "Reports that disagreed", ""], rows), ...others);
}

export function showLabels(fresh) {
  view = fresh;
  fill(byId("fates"), ...fates(view.report));
  showHeld(view);
  showMailboxes(view);
}

onPress(byId("learn-held"), () => {
  const { tenant } = view;
  order(tenant, `learn the held labels of “${tenant}”`, () => post("held/learn", { tenant }), `“${tenant}” has been given its held labels.`);
});

onPress(byId("discard-held"), async () => {
  const { tenant } = view;
  if (!(await confirmed({ title: `Discard the held labels of “${tenant}”`, text: "They cannot be got back.", verb: "Discard" }))) return;
  order(tenant, `discard the held labels of “${tenant}”`, () => post("held/discard", { tenant }), `The held labels of “${tenant}” are discarded.`);
});

onPress(byId("mailboxes"), async ({ value: mailbox }) => {
  const { tenant } = view;
  const text = `“${tenant}” unlearns each label from this mailbox whose record is still kept.`;
  if (!(await confirmed({ title: `Withdraw the reports of ${mailbox}`, text, verb: "Withdraw" }))) return;
  const send = () => post("mailbox/withdraw", { tenant, mailbox });
  order(tenant, `withdraw the reports of ${mailbox}`, send, `The reports of ${mailbox} are withdrawn from “${tenant}”.`);
});
