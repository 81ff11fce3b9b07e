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

/** Make these the children of `node`. What is unchanged stays, and so do focus and a click under way. */
export function fill(node, ...children) {
  children.forEach((child, at) => {
    const old = node.childNodes[at];
    if (!old) node.append(child);
    else if (!old.cloneNode().isEqualNode(child.cloneNode())) old.replaceWith(child);
    else fill(old, ...child.childNodes);
  });
  while (node.childNodes.length > children.length) node.lastChild.remove();
}

/** Handle the buttons that `fill` puts in `node`. The second click of a double click is ignored. */
export function onPress(node, handle) {
  node.addEventListener("click", ({ target, detail }) => {
    const button = target.closest("button");
    if (button && detail < 2) handle(button);
  });
}

export const button = (text, value, more = {}) => element("button", { type: "button", value, ...more }, text);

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

export const badge = (level, text) => element("span", { class: `badge ${level}` }, text);
export const shareBar = (share) => element("span", { class: "share" }, bar(share), percent(share));

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const count = (number) => Math.round(number).toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
export const percent = (share, digits = 1) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

export function duration(ms) {
  const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"]];
  const [length, unit] = units.find(([each]) => ms >= 2 * each) ?? [1000, "s"];
  return `${Math.max(0, Math.floor(ms / length))} ${unit}`;
}

export const ago = (ms) => (ms < 3000 ? "just now" : `${duration(ms)} ago`);
