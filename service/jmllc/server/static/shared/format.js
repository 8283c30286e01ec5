// Numbers as people read them. A dash stands for a value that is undefined.

const withMinus = (text) => text.replace(/^-/, "−");

export const count = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const fixed = (value) => (value == null ? "–" : withMinus(value.toFixed(3)));
export const significant = (value) => (value == null ? "–" : withMinus(String(Number(value.toPrecision(3)))));
export const share = (fraction) => `${100 * fraction}%`;

export function signed(value, digits = 2) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size === 0) return size.toFixed(digits);
  const tiny = size < 1e-4 ? size.toExponential(0) : size.toPrecision(1);
  return (value > 0 ? "+" : "−") + (size < 10 ** -digits ? tiny : size.toFixed(digits));
}

export function percent(probability) {
  // Rounding must not claim a certainty that the model does not have.
  if (probability < 0.005) return "<1%";
  return probability >= 0.995 ? ">99%" : `${Math.round(100 * probability)}%`;
}

/** Two probabilities, with as many digits as it takes to show which is greater. */
export function toldApart(...pair) {
  const exactly = (digits) => pair.map((value) => `${(100 * value).toFixed(digits)}%`);
  const spellings = [pair.map(percent), ...[1, 2, 3].map(exactly)];
  return spellings.find(([one, other]) => one !== other) ?? spellings[0];
}

/** A share of things that were counted, which can be all or none of them. */
export function portion(fraction) {
  if (fraction == null) return "–";
  return fraction === 0 || fraction === 1 ? share(fraction) : percent(fraction);
}

export const listed = (words) => new Intl.ListFormat("en-GB").format(words);
export const shellQuoted = (text) => (/^[\w.,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
