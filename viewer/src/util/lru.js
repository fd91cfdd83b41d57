/**
 * A map that forgets its least recently used entries once their costs add up to more than its budget.
 * @template Value
 */
export class Lru {
  /** Oldest first. @type {Map<string, {value: Value, cost: number}>} */
  #entries = new Map();
  #room;

  /** @param {number} budget */
  constructor(budget) {
    this.#room = budget;
  }

  /** @param {string} key */
  get(key) {
    const entry = this.#entries.get(key);
    if (!entry) return undefined;
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    return entry.value;
  }

  /** @param {string} key @param {Value} value */
  set(key, value, cost = 1) {
    this.#forget(key);
    this.#entries.set(key, { value, cost });
    this.#room -= cost;
    this.#trim();
  }

  /** Lowers the budget. @param {number} cost */
  shrinkBy(cost) {
    this.#room -= cost;
    this.#trim();
  }

  #trim() {
    for (const oldest of this.#entries.keys()) {
      if (this.#room >= 0 || this.#entries.size === 1) break;
      this.#forget(oldest);
    }
  }

  /** @param {string} key */
  #forget(key) {
    this.#room += this.#entries.get(key)?.cost ?? 0;
    this.#entries.delete(key);
  }
}
