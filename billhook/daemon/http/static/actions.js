// An action is pending from its click until the model has applied it, and only then is it told done.

import { applied } from "./api.js";
import { byId, count, onPress, say } from "./dom.js";

const NOTE_MS = 10_000;
const dialog = byId("confirmation");
const pending = new Map();
let redraw, refresh, fading;

export function onAction(show, fetchAndShow) {
  [redraw, refresh] = [show, fetchAndShow];
}

export function note(text) {
  say(byId("outcome"), text);
  clearTimeout(fading);
  fading = setTimeout(() => say(byId("outcome"), ""), NOTE_MS);
}

export const isBusy = ({ tenant, isSilent }) => isSilent || pending.has(tenant);

/** Resolves to what `send` gave, once that is applied and on the page. */
export async function carryOut(tenant, what, send) {
  if (pending.has(tenant)) throw new Error("another action on this tenant is still waiting");
  pending.set(tenant, what);
  note("");
  redraw();
  try {
    const answer = await send();
    await applied(tenant);
    await refresh();
    return answer;
  } finally {
    pending.delete(tenant);
    redraw();
  }
}

/** As `carryOut`, and then say `done`, or what went wrong. */
export async function order(tenant, what, send, done) {
  const failed = ({ status, message }) =>
    status ? `The daemon would not ${what}: ${message}` : `No answer came, so the order to ${what} may or may not have been logged.`;
  note(await carryOut(tenant, what, send).then(() => done, failed));
}

export function showPending({ tenant, status }) {
  const behind = status.backlog ? ` The daemon has ${count(status.backlog)} records to learn, in order.` : "";
  say(byId("pending"), pending.has(tenant) && `Waiting to ${pending.get(tenant)}.${behind}`);
}

/** Resolves to the dialog's form data if the reader agrees, and else to null. */
export function confirmed({ title, text, verb, choices = [] }) {
  say(byId("question"), title);
  say(byId("consequence"), text);
  say(byId("agree"), verb);
  byId("choices").replaceChildren(...choices);
  dialog.returnValue = "";
  dialog.showModal();
  const answer = () => (dialog.returnValue ? new FormData(dialog.firstElementChild) : null);
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(answer()), { once: true }));
}

onPress(byId("cancel"), () => dialog.close());
addEventListener("hashchange", () => dialog.close());
