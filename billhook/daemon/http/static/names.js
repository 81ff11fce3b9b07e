// What the page calls the kinds of member.

const KINDS = {
  tree: ["decision tree", "trees"],
  net: ["neural net", "nets"],
  linear: ["linear model", "others"],
  neighbours: ["nearest neighbours", "others"],
  logistic: ["logistic scorer", "scorers"],
  bayes: ["naive Bayes scorer", "scorers"],
};

export const FAMILIES = ["scorers", "nets", "others", "trees"];
export const kindName = (kind) => KINDS[kind]?.[0] ?? kind;
export const familyOf = ({ kind }) => KINDS[kind]?.[1] ?? "others";
export const memberName = ({ kind, id }) => `${kindName(kind)} #${id}`;
