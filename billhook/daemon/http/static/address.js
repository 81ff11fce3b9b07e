// The address holds what is shown, so that a view can be linked to and never changes by itself.

export const ALL = Symbol("all tenants");

export const linkTo = (place) => (place === ALL ? "#all" : `#${new URLSearchParams({ tenant: place })}`);

/** A tenant's name, `ALL`, or null if the address leaves it open. */
export function wantedPlace() {
  const asked = new URLSearchParams(location.hash.slice(1));
  return asked.get("tenant") || (asked.has("all") ? ALL : null);
}

export function pin(place) {
  if (place && wantedPlace() === null) history.replaceState(null, "", linkTo(place));
}
