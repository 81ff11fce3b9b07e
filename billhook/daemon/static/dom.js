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

export const count = (number) => Math.round(number).toLocaleString("en");
export const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);
