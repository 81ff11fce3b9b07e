// Type a message or fill in a record, see the verdict and its reasons, and teach it a label.

import { carryOut } from "./actions.js";
import { describe } from "./answer.js";
import { get, may, post } from "./api.js";
import { button, byId, element, fill, onPress, say } from "./dom.js";

const MAX_BUTTONS = 8;
const OUTCOMES = {
  learned: (label) => `Learned as “${label}”. This is its answer now.`,
  corrected: (label) => `Corrected to “${label}”, in place of its earlier label. This is its answer now.`,
  repeated: (label) => `It has learned this as “${label}”. This is its answer now.`,
  held: (label) => `The label “${label}” is held, and not learned, because the tenant is frozen.`,
};
const [message, form, verdict, label] = ["message", "form", "verdict", "label"].map(byId);
let view;
let latestTurn = 0;

function input() {
  const query = { tenant: view.tenant, form: form.value, field: byId("field").value };
  return { query, body: message.value };
}

/** Show what `work` gives, unless the reader has moved on meanwhile. */
async function attempt(work) {
  const turn = ++latestTurn;
  const shown = await work().catch((error) => [element("p", { class: "trouble" }, error.message)]);
  if (turn === latestTurn) fill(verdict, ...shown);
}

const clear = () => attempt(async () => []);
const check = async ({ query, body } = input()) => describe(await post("trial", query, body));

/** The daemon knows the message by its content, so a second label replaces the first. */
async function teach(name) {
  const given = input();
  const send = () => carryOut(given.query.tenant, `learn “${name}”`, () => post("trial/teach", { ...given.query, label: name }, given.body));
  fill(verdict, element("p", { class: "note hint" }, `Waiting to learn it as “${name}”…`));
  let { outcome } = await send();
  while (outcome === "pending") ({ outcome } = await send()); // It was behind a backlog. Sent again, it counts once.
  label.value = "";
  return [...(await check(given)), element("p", { class: "note hint" }, OUTCOMES[outcome](name))];
}

async function checkExample() {
  const { text } = await get("demo/message", { tenant: view.tenant });
  message.value = text;
  return check();
}

function showTeaching({ report, status }) {
  byId("teaching").hidden = !may(status, "learn");
  say(byId("no-teaching"), !may(status, "learn") && `Teaching needs a learn token, and yours has the role ${status.role}.`);
  const classes = report?.classes ?? [];
  const common = new Set(classes.toSorted((a, b) => b.share - a.share).slice(0, MAX_BUTTONS));
  // In the model's own order, so that a button does not move as the shares change.
  fill(byId("corrections"), ...classes.filter((each) => common.has(each)).map((each) => button(String(each.label), each.label)));
  fill(byId("known-labels"), ...classes.map((each) => element("option", { value: each.label })));
  label.placeholder = classes.length ? "another label" : "a label, such as spam";
}

/** Changes at a rollback or a promotion. */
const modelOf = ({ report }) => `${report?.rolled_back_at ?? ""} ${Boolean(report?.challenger)}`;

export function showTrial(fresh) {
  const [before, { report, source }] = [view, fresh];
  view = fresh;
  byId("example").hidden = !source.generated;
  showTeaching(view);
  if (view.tenant !== before?.tenant) {
    byId("trial").reset();
    byId("teaching").reset();
    clear();
  } else if (modelOf(view) !== modelOf(before)) {
    clear(); // That verdict was another model's.
  }
  const untouched = !message.value && !verdict.children.length && document.activeElement !== message;
  if (untouched && source.generated && report?.learned >= 1000) attempt(checkExample);
}

function onSubmit(id, work) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    if (byId("trial").reportValidity()) attempt(work);
  });
}

onSubmit("trial", check);
onSubmit("teaching", () => teach(label.value.trim()));
onPress(byId("corrections"), ({ value }) => byId("trial").reportValidity() && attempt(() => teach(value)));
onPress(byId("example"), () => attempt(checkExample));
byId("trial").addEventListener("input", clear);
