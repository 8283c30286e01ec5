// The diverging scale. Its colours come from the style sheet, so they follow the theme and the kind of matrix.

const STEPS = 127;

function channels(styles, name) {
  const hex = styles.getPropertyValue(name).trim();
  return [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
}

/** The scale in force at `node`. `of` maps a value from −limit to +limit to [red, green, blue]. */
export function divergingScale(node, limit) {
  const styles = getComputedStyle(node);
  const [negative, zero, positive, blank] = ["--negative", "--zero", "--positive", "--blank"].map((name) =>
    channels(styles, name),
  );
  const table = Array.from({ length: 2 * STEPS + 1 }, (_, step) => {
    const [end, strength] = [step < STEPS ? negative : positive, Math.abs(step - STEPS) / STEPS];
    return zero.map((start, channel) => Math.round(start + strength * (end[channel] - start)));
  });
  return { blank, of: (value) => table[STEPS + Math.round(STEPS * Math.max(-1, Math.min(1, value / limit)))] };
}

export const inkOn = ([red, green, blue]) => (0.299 * red + 0.587 * green + 0.114 * blue > 135 ? "#000" : "#fff");
