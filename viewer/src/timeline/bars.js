// Draws rows of coloured bars. A screen can hold tens of thousands, too many to fill one by one in a frame,
// so each row is written as one line of pixels and then stretched to its height.

export class Bars {
  #canvas = document.createElement("canvas");
  #image = new ImageData(1, 1);
  #pixels = new Uint32Array(1);
  /** @type {{top: number, height: number}[]} */
  #rows = [];
  #ratio = 1;

  /**
   * Makes room for a frame.
   * @param {number} width In device pixels.
   * @param {number} rowCount
   * @param {number} ratio Device pixels per CSS pixel.
   */
  begin(width, rowCount, ratio) {
    if (this.#image.width !== width || this.#image.height < rowCount) {
      this.#canvas.width = width;
      this.#canvas.height = rowCount;
      this.#image = new ImageData(width, rowCount);
      this.#pixels = new Uint32Array(this.#image.data.buffer);
    }
    this.#ratio = ratio;
  }

  /** Starts the row that `fill` writes to. @param {number} top @param {number} height */
  row(top, height) {
    this.#rows.push({ top, height });
  }

  /**
   * A bar is at least one device pixel wide. A wider one ends in a gap, which separates it from the next.
   * @param {number} left @param {number} right @param {number} pixel
   */
  fill(left, right, pixel) {
    const { width } = this.#image;
    const from = Math.round(left * this.#ratio);
    const gap = right - left >= 4 ? 1 : 0;
    const to = Math.max(from + 1, Math.round(right * this.#ratio) - gap);
    const line = (this.#rows.length - 1) * width;
    const end = line + Math.min(width, to);
    for (let i = line + Math.max(0, from); i < end; i++) this.#pixels[i] = pixel;
  }

  /** Draws the rows so far, and forgets them. @param {CanvasRenderingContext2D} context Scaled to CSS pixels. */
  flush(context) {
    const { width } = this.#image;
    const ratio = this.#ratio;
    if (this.#rows.length === 0) return;
    this.#canvas.getContext("2d")?.putImageData(this.#image, 0, 0);
    context.save();
    context.resetTransform();
    context.imageSmoothingEnabled = false;
    this.#rows.forEach(({ top, height }, line) => {
      const y = Math.round(top * ratio);
      context.drawImage(this.#canvas, 0, line, width, 1, 0, y, width, Math.round((top + height) * ratio) - y);
    });
    context.restore();
    this.#pixels.fill(0, 0, this.#rows.length * width);
    this.#rows = [];
  }
}
