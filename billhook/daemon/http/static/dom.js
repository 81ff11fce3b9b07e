// Users' text reaches the page only as text nodes and attribute values, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Show `text` in `node`, or hide the node. Unchanged text keeps the reader's selection. */
export function say(node, text) {
  node.hidden = !text;
  if (text && node.textContent !== text) node.textContent = text;
}

/** Replace the children of `node`, keeping the keyboard's focus on the same link or button. */
export function fill(node, ...children) {
  const same = children.length === node.children.length && children.every((c, i) => c.isEqualNode(node.children[i]));
  if (same) return;
  const controls = () => [...node.querySelectorAll("a, button")];
  const focused = controls().indexOf(document.activeElement);
  node.replaceChildren(...children);
  controls()[focused]?.focus({ preventScroll: true });
}

export const hint = (...children) => element("p", { class: "hint" }, ...children);

export function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const head = headings.length ? [element("thead", {}, row("th", headings))] : [];
  return element("table", {}, ...head, element("tbody", {}, ...rows.map((cells) => row("td", cells))));
}

export function bar(share, tone = "good") {
  const filled = element("span");
  filled.style.width = `${100 * Math.min(1, share || 0)}%`;
  return element("span", { class: `track ${tone}` }, filled);
}

export const shareBar = (share) => element("span", { class: "share" }, bar(share), percent(share));

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const count = (number) => Math.round(number).toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
export const percent = (share, digits = 1) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const linkTo = (tenant) => `#${new URLSearchParams({ tenant })}`;
