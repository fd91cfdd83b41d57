// Mouse, wheel, trackpad and touch on the canvas.

import { ROW_HEIGHT } from "../state/layout.js";
import { pan, zoom } from "../state/time-window.js";
import { pageHeight, scrollBy } from "../state/track-list.js";
import { clamp } from "../util/math.js";
import { fractionAt, windowWidth } from "./scene.js";

/** @import { Point, Store } from "../state/store.js" */

/** A press that moves less than this many pixels is a click. */
const CLICK_SLOP = 4;
/** A pinch reports many small steps and a wheel few large ones; capping the step makes one rate suit both. */
const ZOOM_PER_PIXEL = 0.012;
const LARGEST_ZOOM_STEP = 30;

/**
 * A mouse's drag goes to `onSweep`, if there is one; with Shift or the middle button, and by touch, a drag pans.
 * @param {Store} store @param {HTMLElement} canvas @param {(point: Point) => void} onClick
 * @param {((from: Point) => (to: Point) => void) | null} onSweep
 */
export function listenToPointer(store, canvas, onClick, onSweep) {
  /** Each pressed pointer, where it last moved the view from. @type {Map<number, Point>} */
  const pressed = new Map();
  let dragging = false;
  /** @type {((to: Point) => void) | null} */
  let sweep = null;

  /** @param {MouseEvent} event */
  function pointOf(event) {
    const { left, top } = canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /** @param {boolean} value */
  function setDragging(value) {
    dragging = value;
    canvas.classList.toggle("dragging", value && !sweep);
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button > 1) return;
    const pans = event.button === 1 || event.shiftKey || event.pointerType === "touch";
    if (event.button === 1) event.preventDefault();
    sweep = pans || !onSweep ? null : onSweep(pointOf(event));
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, pointOf(event));
    if (pressed.size > 1) setDragging(true);
  });

  canvas.addEventListener("pointermove", (event) => {
    const to = pointOf(event);
    const from = pressed.get(event.pointerId);
    if (from && Math.hypot(to.x - from.x, to.y - from.y) >= CLICK_SLOP) setDragging(true);
    store.update({ pointer: dragging ? null : to });
    if (!from || !dragging) return;
    if (sweep) return sweep(to);
    const other = [...pressed.values()].find((point) => point !== from);
    pressed.set(event.pointerId, to);
    if (other) pinch(store, other, from, to);
    else move(store, from.x - to.x, from.y - to.y);
  });

  for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
    canvas.addEventListener(type, (event) => {
      if (!pressed.delete(event.pointerId) || pressed.size > 0) return;
      if (type === "pointerup") {
        store.update({ pointer: pointOf(event) });
        if (!dragging && event.button === 0) onClick(pointOf(event));
      }
      setDragging(false);
    });
  }

  canvas.addEventListener("pointerleave", () => store.update({ pointer: null }));
  canvas.addEventListener("wheel", (event) => wheel(store, event, pointOf(event)), { passive: false });
}

/** @param {Store} store @param {WheelEvent} event @param {Point} point */
function wheel(store, event, point) {
  event.preventDefault();
  const unit = [1, ROW_HEIGHT, pageHeight(store.state)][event.deltaMode];
  const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
  if (event.ctrlKey || event.metaKey) {
    const step = clamp(dy, -LARGEST_ZOOM_STEP, LARGEST_ZOOM_STEP);
    zoom(store, Math.exp(step * ZOOM_PER_PIXEL), fractionAt(store.state, point.x));
  } else if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) {
    move(store, dx || dy, 0);
  } else {
    scrollBy(store, dy);
  }
}

/** @param {Store} store @param {number} dx @param {number} dy */
function move(store, dx, dy) {
  pan(store, dx / windowWidth(store.state));
  scrollBy(store, dy);
}

/** One finger moved while the other stayed. @param {Store} store @param {Point} still @param {Point} from @param {Point} to */
function pinch(store, still, from, to) {
  const gap = (/** @type {Point} */ point) => Math.max(ROW_HEIGHT, Math.abs(point.x - still.x));
  zoom(store, gap(from) / gap(to), fractionAt(store.state, still.x));
}
