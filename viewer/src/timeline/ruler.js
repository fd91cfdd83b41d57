// The time ruler, and the grid lines below its ticks.

import { formatDuration, formatTick } from "../util/format.js";

/**
 * @import { Painter } from "./painter.js"
 * @import { Scene } from "./scene.js"
 * @typedef {{x: number, label: string}} Tick
 */

const LEAST_SPACING = 90;
const LABEL_GAP = 28;
const LABEL_PADDING = 5;

/** Ticks at the smallest round step whose labels have room. @param {Painter} painter @param {Scene} scene */
export function ticksOf(painter, scene) {
  const from = scene.timeAt(scene.left);
  const to = scene.timeAt(scene.right);
  const magnitude = magnitudeOf(scene);
  painter.pen(painter.theme.smallFont, painter.theme.muted);
  const steps = Array.from({ length: 66 }, (_, i) => [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3));
  const hasRoom = (/** @type {number} */ step) =>
    step * scene.pixelsPerNs >= LEAST_SPACING &&
    step * scene.pixelsPerNs >= painter.measure(formatTick(magnitude, step)) + LABEL_GAP;
  const step = steps.find(hasRoom) ?? Infinity;

  /** @type {Tick[]} */
  const ticks = [];
  for (let count = Math.ceil(from / step); count * step <= to; count++) {
    const time = count * step;
    ticks.push({ x: scene.x(time), label: time === 0 ? "0" : formatTick(time, step, magnitude) });
  }
  return ticks;
}

/** @param {Painter} painter @param {Scene} scene @param {Tick[]} ticks */
export function drawGrid(painter, scene, ticks) {
  for (const { x } of ticks) painter.rect(x, scene.top, 1, scene.bottom - scene.top, painter.theme.grid);
}

/** @param {Painter} painter @param {Scene} scene @param {Tick[]} ticks */
export function drawRuler(painter, scene, ticks) {
  const { theme } = painter;
  const { window, pointer } = scene.state;
  const middle = scene.top / 2;
  painter.rect(0, 0, scene.right, scene.top, theme.surface);
  painter.rect(0, scene.top - 1, scene.right, 1, theme.border);
  painter.fill(scene.left - 1, 0, 1, scene.top);
  for (const { x } of ticks) painter.fill(x, middle - 6, 1, middle + 6);

  painter.pen(theme.smallFont, theme.muted);
  painter.text(`${formatDuration(window.end - window.start)} in view`, 12, middle);
  const flag = pointer && pointer.x >= scene.left ? pointerFlag(painter, scene, pointer.x) : null;
  for (const { x, label } of ticks) {
    const right = x + LABEL_PADDING + painter.measure(label);
    const isCovered = flag && x < flag.left + flag.width && right > flag.left;
    if (right <= scene.right && !isCovered) painter.text(label, x + LABEL_PADDING, middle);
  }
  if (!flag) return;
  painter.rect(flag.left, 5, flag.width, scene.top - 10, theme.accent);
  painter.fill(flag.x, 5, 1, scene.top - 5);
  painter.pen(theme.smallFont, theme.background);
  painter.text(flag.label, flag.left + LABEL_PADDING, middle);
}

/** The flag that gives the time at the pointer. @param {Painter} painter @param {Scene} scene @param {number} x */
function pointerFlag(painter, scene, x) {
  const label = `at ${formatTick(scene.timeAt(x), 1 / scene.pixelsPerNs, magnitudeOf(scene))}`;
  const width = painter.measure(label) + 2 * LABEL_PADDING;
  return { x, label, width, left: x + width > scene.right ? x + 1 - width : x };
}

/** The time that decides the ruler's unit. @param {Scene} scene */
function magnitudeOf({ state: { window } }) {
  return Math.max(Math.abs(window.start), Math.abs(window.end));
}
