// The canvas, addressed in CSS pixels and drawn on whole device pixels.

import { ROW_HEIGHT } from "../state/layout.js";
import { onLookChange } from "../state/theme.js";
import { formsOf } from "../util/names.js";
import { Bars } from "./bars.js";
import { readTheme } from "./theme.js";

const ELLIPSIS = "…";
const HATCH_SPACING = 7;

export class Painter {
  theme = readTheme();
  bars = new Bars();
  #ratio = 1;
  #font = "";
  /** The width of each code point, by font. @type {Map<string, number[]>} */
  #fonts = new Map();
  /** @type {number[]} */
  #widths = [];

  /** @param {HTMLCanvasElement} canvas @param {() => void} redraw */
  constructor(canvas, redraw) {
    const context = canvas.getContext("2d", { alpha: false });
    if (!context) throw new Error("This browser gives no 2D canvas.");
    this.context = context;
    onLookChange(() => {
      this.theme = readTheme();
      redraw();
    });
  }

  /** Starts a frame on a blank canvas. @param {{width: number, height: number}} size */
  begin(size) {
    const { context } = this;
    const { canvas } = context;
    const ratio = (this.#ratio = devicePixelRatio);
    const width = Math.max(1, Math.round(size.width * ratio));
    const height = Math.max(1, Math.round(size.height * ratio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    canvas.style.width = `${width / ratio}px`;
    canvas.style.height = `${height / ratio}px`;
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.fontKerning = "none";
    this.#font = "";
    this.bars.begin(width, Math.ceil(size.height / ROW_HEIGHT) + 16, ratio);
    this.rect(0, 0, size.width, size.height, this.theme.background);
  }

  /** @param {number} x @param {number} y @param {number} width @param {number} height @param {string} colour */
  rect(x, y, width, height, colour) {
    this.context.fillStyle = colour;
    this.fill(x, y, width, height);
  }

  /**
   * A rectangle in the colour last used, cut to the canvas.
   * @param {number} x @param {number} y @param {number} width @param {number} height
   */
  fill(x, y, width, height) {
    const ratio = this.#ratio;
    const { canvas } = this.context;
    const left = Math.round(x * ratio);
    const top = Math.round(y * ratio);
    const right = Math.min(canvas.width, Math.max(left + 1, Math.round((x + width) * ratio)));
    const bottom = Math.min(canvas.height, Math.max(top + 1, Math.round((y + height) * ratio)));
    const [x0, y0] = [Math.max(0, left), Math.max(0, top)];
    if (right > x0 && bottom > y0) {
      this.context.fillRect(x0 / ratio, y0 / ratio, (right - x0) / ratio, (bottom - y0) / ratio);
    }
  }

  /** A polygon, as offsets from `x`, `y`. @param {number} x @param {number} y @param {number[][]} corners @param {string} colour */
  shape(x, y, corners, colour) {
    const { context } = this;
    context.fillStyle = colour;
    context.beginPath();
    for (const [dx, dy] of corners) context.lineTo(x + dx, y + dy);
    context.fill();
  }

  /** The edge of a box. @param {number[]} box Left, top, width and height. @param {number} weight @param {string} colour */
  outline([left, top, width, height], weight, colour) {
    this.rect(left, top, width, weight, colour);
    this.fill(left, top + height - weight, width, weight);
    this.fill(left, top, weight, height);
    this.fill(left + width - weight, top, weight, height);
  }

  /** Slanted stripes. @param {number} x @param {number} y @param {number} width @param {number} height */
  hatch(x, y, width, height) {
    const { context } = this;
    context.save();
    context.beginPath();
    context.rect(x, y, width, height);
    context.clip();
    context.beginPath();
    for (let at = x - height; at < x + width; at += HATCH_SPACING) {
      context.moveTo(at, y + height);
      context.lineTo(at + height, y);
    }
    Object.assign(context, { strokeStyle: this.theme.background, lineWidth: 2, globalAlpha: 0.45 });
    context.stroke();
    context.restore();
  }

  /** Chooses the font and colour of the text that follows. @param {string} font @param {string} colour */
  pen(font, colour) {
    this.context.fillStyle = colour;
    if (font === this.#font) return;
    this.context.font = this.#font = font;
    this.#widths = this.#fonts.get(font) ?? [];
    this.#fonts.set(font, this.#widths);
  }

  /**
   * One line, centred on `y`, ending in an ellipsis if it is wider than `room`. Returns the width drawn.
   * @param {string} text @param {number} x @param {number} y
   */
  text(text, x, y, room = Infinity) {
    let { length, width } = this.#fit(text, room);
    if (length < text.length) {
      const ellipsis = this.measure(ELLIPSIS);
      ({ length, width } = this.#fit(text, room - ellipsis));
      if (length < 2) return 0;
      text = text.slice(0, length) + ELLIPSIS;
      width += ellipsis;
    }
    this.context.fillText(text, x, Math.round((y + 4) * this.#ratio) / this.#ratio);
    return width;
  }

  /** Like `text`, for the longest form of a name that fits. @param {string} name @param {number} x @param {number} y @param {number} room */
  label(name, x, y, room) {
    const forms = formsOf(name);
    const fitting = forms.find(
      (form, i) => i === forms.length - 1 || this.#fit(form, room).length === form.length,
    );
    return this.text(fitting ?? name, x, y, room);
  }

  /** @param {string} text */
  measure(text) {
    return this.#fit(text, Infinity).width;
  }

  /** The longest start of `text` that fits. A kernel's name can be a hundred times its bar's width. @param {string} text @param {number} room */
  #fit(text, room) {
    const widths = this.#widths;
    let length = 0;
    let width = 0;
    while (length < text.length) {
      const code = text.codePointAt(length) ?? 0;
      const next = width + (widths[code] ??= this.context.measureText(String.fromCodePoint(code)).width);
      if (next > room) break;
      width = next;
      length += code > 0xffff ? 2 : 1;
    }
    return { length, width };
  }
}
