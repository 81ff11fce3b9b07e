// Type a message, see the verdict and its reasons, and correct it.

import { get, may, post } from "./api.js";
import { byId, element, fill, hint, percent } from "./dom.js";

const MAIL_HEADER = /^(From |(From|To|Date|Subject|Received|Return-Path|Delivered-To|Message-ID|MIME-Version):)/i;
const MAX_REASONS = 5;
const MAX_CORRECTIONS = 8;
const [LEARNING_MS, LEARNING_TRIES] = [150, 20];
const [message, verdict, corrections] = ["message", "verdict", "corrections"].map(byId);
let view;
let latestTurn = 0;

/** The daemon's settings name the reserved fields, and may do without some. */
function withReserved(record, values) {
  const named = Object.entries(values).map(([role, value]) => [view.status.fields[role], value]);
  return JSON.stringify({ ...record, ...Object.fromEntries(named.filter(([name]) => name)) });
}

function predict({ text, field, tenant }, id) {
  const names = id ? { tenant, id } : { tenant };
  if (MAIL_HEADER.test(text)) return post("predict", { explain: true, keep: Boolean(id), ...names }, text, "message/rfc822");
  const record = text.startsWith("{") ? JSON.parse(text) : { [field]: text };
  return post("predict", { explain: true }, withReserved(record, { id: undefined, ...names }));
}

function reasons(title, kind, found) {
  const item = ({ name, weight }) => element("li", { title: `${weight.toFixed(2)} in log-odds` }, name);
  const items = found.slice(0, MAX_REASONS).map(item);
  return items.length ? [element("ul", { class: `reasons ${kind}` }, element("li", { class: "hint" }, title), ...items)] : [];
}

function describe({ label, probabilities, explanation, reason }) {
  if (label === null) return [hint(`No answer: ${reason}`)];
  const { words, fields, votes } = explanation;
  const telling = words.length ? words : fields;
  const chance = probabilities[String(label)];
  const spared = Object.values(probabilities).some((other) => other > chance);
  const likely = spared ? `only ${percent(chance)} likely, but the budget gives it the benefit of the doubt` : `${percent(chance)} likely`;
  const split = votes.map((vote) => `${vote.voters} for ${vote.label}`).join(", ");
  return [
    element("p", { class: "answer" }, element("strong", {}, String(label)), ` ${likely}`),
    ...reasons("For:", "for", telling.filter(({ weight }) => weight > 0)),
    ...reasons("Against:", "against", telling.filter(({ weight }) => weight < 0)),
    ...(words.length && fields.length > 1 ? reasons("Fields:", "for", fields.filter(({ weight }) => weight > 0)) : []),
    hint(`Voters: ${split}`),
  ];
}

/** Show what `work` gives, unless the reader has moved on meanwhile. */
async function attempt(work) {
  const turn = ++latestTurn;
  const shown = await work().catch((error) => [element("p", { class: "trouble" }, error.message)]);
  if (turn === latestTurn) fill(verdict, ...shown);
}

/** Predicting under an id first makes the label a correction, which a later one replaces. */
async function correct(trial, label) {
  if (view.report.frozen) throw new Error("This tenant is frozen. Resume it first.");
  if (!trial.id) {
    const id = `page-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
    await predict(trial, id);
    trial.id = id;
  }
  const { version } = await get("report", { tenant: trial.tenant });
  const { rejected } = await post("learn", {}, withReserved({}, { tenant: trial.tenant, id: trial.id, label }));
  if (rejected.length) throw new Error(rejected[0].reason);
  // A label is logged before it is learned. One that repeats the last never moves the version.
  let answer;
  for (let tries = 0; tries < LEARNING_TRIES && !(answer?.version > version); tries++) {
    await new Promise((resolve) => setTimeout(resolve, LEARNING_MS));
    answer = await predict(trial);
  }
  return [...describe(answer), element("p", { class: "note hint" }, `Sent as “${label}”. This is its answer now.`)];
}

function offerCorrections(trial) {
  const common = view.report.classes.toSorted((a, b) => b.share - a.share).slice(0, MAX_CORRECTIONS);
  const buttons = common.map(({ label }) => {
    const button = element("button", {}, String(label));
    button.addEventListener("click", () => attempt(() => correct(trial, label)));
    return button;
  });
  corrections.replaceChildren(element("span", { class: "hint" }, "Teach it that this is"), ...buttons);
}

async function check() {
  const trial = { text: message.value.trim(), field: byId("field").value, tenant: view.tenant };
  corrections.replaceChildren();
  const answer = await predict(trial);
  if (may(view.status, "learn") && trial.tenant === view.tenant) offerCorrections(trial);
  return describe(answer);
}

async function checkExample() {
  message.value = (await get("demo/message")).text;
  return check();
}

byId("trial").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(check);
});
byId("example").addEventListener("click", () => attempt(checkExample));
// The buttons would teach the message as it was before the edit.
message.addEventListener("input", () => corrections.replaceChildren());

export function showTrial(fresh) {
  const moved = fresh.tenant !== view?.tenant;
  view = fresh;
  byId("example").hidden = !view.source.generated;
  byId("field-choice").hidden = Boolean(view.source.generated);
  if (moved) {
    byId("trial").reset();
    corrections.replaceChildren();
    attempt(async () => []);
  }
  const untouched = !message.value && !verdict.children.length && document.activeElement !== message;
  if (untouched && view.source.generated && view.report.learned >= 1000) attempt(checkExample);
}
