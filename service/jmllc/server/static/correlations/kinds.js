// The kinds of matrix, and how each is put into words. A label's partners are always its row.

const CORRELATION = {
  leastLimit: 0.2,
  ends: ["apart", "together"],
  describe: (row, column) => ["Correlation of ", row, " and ", column],
};

export const KINDS = {
  cooccurrence: {
    ...CORRELATION,
    title: "Co-occurrence",
    reading: "Blue labels tend to come together in the training data, and orange ones tend to exclude each other.",
    partners: "Its correlation with each other label, strongest first.",
  },
  residual: {
    ...CORRELATION,
    title: "Residual",
    reading: "Blue labels come together more often than the features explain, and orange ones less often.",
    describe: (row, column) => ["Correlation of the errors of ", row, " and ", column],
    partners: "The correlation of its held-out errors with each other label’s, strongest first.",
  },
  conditional: {
    title: "Conditional",
    reading:
      "Once you know that the label on the left is true, blue labels become likelier and orange ones less likely. " +
      "This is what reorders the suggestions in Review.",
    describe: (row, column) => ["Knowing ", row, " moves the log-odds of ", column, " by"],
    leastLimit: 0.5,
    ends: ["less likely", "likelier"],
    partners: "How far each other label’s log-odds move when this one is true rather than false. +0.7 doubles the odds.",
  },
  learned: {
    title: "Learned S",
    caution: "S is not co-occurrence: its signs do not say which labels go together.",
    reading: "Each cell is the weight of the row label’s base score in the column label’s score.",
    describe: (row, column) => ["Weight of ", row, " in the score of ", column],
    leastLimit: 1e-6,
    ends: ["lowers", "raises"],
    partners: "The weight of this label’s base score in each other label’s score. These are not correlations.",
  },
};
