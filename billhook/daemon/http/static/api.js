// Every request to the daemon. Paths are relative, so the page also works behind a proxy's prefix.

const TIMEOUT_MS = 15_000;
const APPLIED_POLL_MS = 300;
const TOKEN = "billhook-token";
const ROLES = ["read", "learn", "admin"];

export class Refused extends Error {
  constructor(status, detail) {
    super(typeof detail === "string" ? detail : `it answered ${status}`);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const dropToken = () => sessionStorage.removeItem(TOKEN);
export const may = ({ role }, needed) => ROLES.indexOf(role) >= ROLES.indexOf(needed);

async function request(path, query, options, headers = {}) {
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, { ...options, headers });
  if (response.ok) return response.json();
  throw new Refused(response.status, (await response.json().catch(() => ({}))).detail);
}

export const get = (path, query = {}) => request(path, query, { signal: AbortSignal.timeout(TIMEOUT_MS) });

/** It has no time limit, since giving up would not take back what was sent. */
export const post = (path, query = {}, body = "") =>
  request(path, query, { method: "POST", body }, { "Content-Type": "application/octet-stream" });

/** Resolves once the tenant's model has caught up with all that the daemon has logged by now. */
export async function applied(tenant) {
  let wanted;
  for (;;) {
    const progress = await get("progress", { tenant }).catch(() => null); // The page shows an outage.
    wanted ??= progress?.logged;
    if (progress && progress.applied >= wanted) return;
    await new Promise((resolve) => setTimeout(resolve, APPLIED_POLL_MS));
  }
}

/** A `get` for what is costly: it asks again only if `version` has moved and `maxAgeMs` has passed. */
export function sparing(path, maxAgeMs) {
  let last = {};
  return async (query, version) => {
    const key = JSON.stringify(query);
    if (key !== last.key || (version !== last.version && performance.now() - last.at >= maxAgeMs)) {
      last = { answer: await get(path, query), key, version, at: performance.now() };
    }
    return last.answer;
  };
}
