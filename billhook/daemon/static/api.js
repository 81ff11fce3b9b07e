// Every request to the daemon. Paths are relative, so the page also works behind a proxy's prefix.

const TIMEOUT_MS = 8000;

async function get(path, ...otherStatuses) {
  const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok && !otherStatuses.includes(response.status)) {
    throw new Error(`${path} answered ${response.status}`);
  }
  return response.json();
}

/** Throws if the daemon is out of reach. */
export async function fetchOverview() {
  const [readiness, models, sources] = await Promise.all([
    get("readyz", 503),
    get("v1/models", 503),
    get("v1/sources"),
  ]);
  return {
    problems: readiness.problems,
    models: Array.isArray(models) ? models : [],
    sources: new Map(Object.entries(sources)),
  };
}

/** Gives `{report}`, or `{problem}` if the daemon has none to give. */
export async function fetchReport(tenant) {
  const answer = await get(`v1/models/${encodeURIComponent(tenant)}`, 400, 404, 500, 503);
  return answer.tenant === tenant ? { report: answer } : { problem: answer.detail ?? "Not Found" };
}
