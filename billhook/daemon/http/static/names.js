// What the page calls the kinds of member. One that is not listed goes by the daemon's name for it.

const KINDS = {
  tree: ["decision tree", "trees"],
  boosted: ["boosted trees", "trees"],
  "boosted-recent": ["boosted trees on recent rows", "trees"],
  sparse: ["sparse linear model", "scorers"],
  "base-rate": ["base rate", "others"],
  net: ["neural net", "nets"],
  linear: ["linear model", "others"],
  neighbours: ["nearest neighbours", "others"],
  logistic: ["logistic scorer", "scorers"],
  svm: ["support vector machine", "scorers"],
  boosted: ["boosted trees", "events"],
  "boosted-recent": ["boosted trees, recent rows", "events"],
  sparse: ["sparse linear model", "events"],
  "base-rate": ["base rate", "events"],
  bayes: ["naive Bayes scorer", "scorers"],
};

export const FAMILIES = ["scorers", "events", "nets", "others", "trees"];
export const kindName = (kind) => KINDS[kind]?.[0] ?? kind;
export const familyOf = ({ kind }) => KINDS[kind]?.[1] ?? "others";
export const memberName = ({ kind, id }) => `${kindName(kind)} #${id}`;
