// A verdict in words: how the input was read, the label, and what spoke for and against it.

import { count, element, hint, percent } from "./dom.js";

const MAX_REASONS = 5;
const MAX_NAMES = 8;
const FORMS = { text: "plain text", mail: "a raw mail", json: "a JSON record", csv: "a CSV row under its header" };

const listed = (names) => names.slice(0, MAX_NAMES).join(", ") + (names.length > MAX_NAMES ? ` and ${count(names.length - MAX_NAMES)} more` : "");

function reading({ form, fields, unknown }) {
  const read = hint(`Read as ${FORMS[form]}, with the ${fields.length === 1 ? "field" : "fields"} ${listed(fields)}.`);
  return unknown.length ? [read, element("p", { class: "hint caution" }, `Not among the fields that the model knows: ${listed(unknown)}.`)] : [read];
}

function reasons(title, kind, found) {
  const item = ({ name, weight }) => element("li", { title: `${weight.toFixed(2)} in log-odds` }, name);
  const items = found.filter(({ weight }) => weight > 0 === (kind === "for")).slice(0, MAX_REASONS).map(item);
  return items.length ? [element("ul", { class: `reasons ${kind}` }, element("li", { class: "hint" }, title), ...items)] : [];
}

const bothWays = (noun, found) => [...reasons(`${noun} for:`, "for", found), ...reasons(`${noun} against:`, "against", found)];

function withheld({ reason, probabilities }) {
  const [label, chance] = Object.entries(probabilities).sort((a, b) => b[1] - a[1])[0] ?? [];
  const leaning = label ? ` It leans to “${label}”, at ${percent(chance)}.` : "";
  return [element("p", { class: "answer" }, element("strong", {}, "No answer")), hint(`Why: ${reason}.${leaning}`)];
}

function verdict({ label, probabilities, explanation: { words, fields, votes } }, { is_text, values }) {
  const chance = probabilities[String(label)];
  const spared = Object.values(probabilities).some((other) => other > chance);
  const likely = spared ? `only ${percent(chance)} likely, but it gets the benefit of the doubt` : `${percent(chance)} likely`;
  const withValue = ({ name, weight }) => ({ name: !is_text && Object.hasOwn(values, name) ? `${name} = ${values[name]}` : name, weight });
  return [
    element("p", { class: "answer" }, element("strong", {}, String(label)), ` ${likely}`),
    ...(is_text ? bothWays("Words", words) : []),
    ...(!is_text || fields.length > 1 ? bothWays("Fields", fields.map(withValue)) : []),
    hint(`Voters: ${votes.map((vote) => `${vote.voters} for ${vote.label}`).join(", ")}`),
  ];
}

export const describe = ({ read, answer }) => [...(answer.label === null ? withheld(answer) : verdict(answer, read)), ...reading(read)];
