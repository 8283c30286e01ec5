// A bar that grows left or right from zero, for effects and partners.

import { element } from "./dom.js";
import { share, signed } from "./format.js";

/** The name, track and value of one row. `limit` is the magnitude that fills half the track. */
export function signedBar(name, value, limit, digits = 2) {
  const width = Math.abs(value) / (2 * limit || 1);
  const style = { width: share(width), left: share(value < 0 ? 0.5 - width : 0.5) };
  return [
    element("span.name", {}, name),
    element("span.track.centred", {}, element(`span.level.${value < 0 ? "negative" : "positive"}`, { style })),
    element("span.value", {}, signed(value, digits)),
  ];
}
