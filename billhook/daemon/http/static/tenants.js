// The list of tenants. The address holds the chosen one, so that a view can be linked to.

import { byId, count, element, linkTo, say } from "./dom.js";

const MAX_LISTED = 50;
const SEARCH_FROM = 9;
const [list, search] = [byId("tenants"), byId("search")];
let latest = [[], null];

export function chosenTenant(models) {
  const wanted = new URLSearchParams(location.hash.slice(1)).get("tenant");
  return models.find((model) => model.tenant === wanted) ?? models[0];
}

function newItem() {
  const link = element("a", {}, element("strong"), element("span", { class: "hint" }));
  return list.appendChild(element("li", {}, link));
}

export function showTenants(models, chosen, chosenLearned) {
  latest = [models, chosen, chosenLearned];
  search.hidden = models.length < SEARCH_FROM;
  const matches = models.filter(({ tenant }) => tenant.toLowerCase().includes(search.value.toLowerCase()));
  const listed = matches.slice(0, MAX_LISTED);
  // Links are updated in place: replacing them each second would drop the keyboard's focus.
  listed.forEach(({ tenant, learned }, index) => {
    const link = (list.children[index] ?? newItem()).firstChild;
    link.href = linkTo(tenant);
    link.title = tenant;
    link.ariaCurrent = String(tenant === chosen);
    say(link.firstChild, tenant);
    say(link.lastChild, count(tenant === chosen ? (chosenLearned ?? learned) : learned));
  });
  while (list.children.length > listed.length) list.lastChild.remove();
  const unlisted = matches.length - listed.length;
  say(byId("unlisted"), unlisted ? `and ${count(unlisted)} more` : !matches.length && "No tenant matches.");
}

search.addEventListener("input", () => showTenants(...latest));
