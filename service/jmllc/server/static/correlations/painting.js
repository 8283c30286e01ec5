// Drawing a matrix on a canvas.

import { inkOn } from "./colours.js";
import { signed } from "../shared/format.js";

const SMALLEST_RULED_CELL = 10;
const SMALLEST_NUMBERED_CELL = 44;

const colourAt = (valueAt, scale, row, column) => {
  const value = valueAt(row, column);
  return row === column || value == null ? scale.blank : scale.of(value);
};

/** The whole matrix at one pixel a cell. It is made once, and every later frame is a copy of part of it. */
export function bitmap(size, valueAt, scale) {
  const image = new ImageData(size, size);
  const pixels = image.data.fill(255);
  for (let row = 0, at = 0; row < size; row++) {
    for (let column = 0; column < size; column++, at += 4) {
      const colour = colourAt(valueAt, scale, row, column);
      pixels[at] = colour[0];
      pixels[at + 1] = colour[1];
      pixels[at + 2] = colour[2];
    }
  }
  const canvas = Object.assign(document.createElement("canvas"), { width: size, height: size });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Draws the square of `span` cells whose corner is at `top` and `left`. */
export function paint(canvas, { image, valueAt, scale }, { top, left, span }) {
  const side = canvas.clientWidth;
  const cell = side / span;
  canvas.width = canvas.height = Math.round(side * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(canvas.width / side, canvas.width / side);
  // Cells smaller than a pixel are averaged, not dropped.
  context.imageSmoothingEnabled = span > canvas.width;
  context.imageSmoothingQuality = "high";
  context.drawImage(image, left, top, span, span, 0, 0, side, side);
  if (cell < SMALLEST_RULED_CELL) return;
  const gap = cell < SMALLEST_NUMBERED_CELL ? 1 : 2;
  for (let line = 1; line < span; line++) {
    context.clearRect(Math.round(line * cell - gap / 2), 0, gap, side);
    context.clearRect(0, Math.round(line * cell - gap / 2), side, gap);
  }
  if (cell < SMALLEST_NUMBERED_CELL) return;
  Object.assign(context, { font: "12px Inter, system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  for (let row = 0; row < span; row++) {
    for (let column = 0; column < span; column++) {
      context.fillStyle = inkOn(colourAt(valueAt, scale, top + row, left + column));
      const text = signed(valueAt(top + row, left + column));
      context.fillText(text, (column + 0.5) * cell, (row + 0.5) * cell, cell - 4);
    }
  }
}
