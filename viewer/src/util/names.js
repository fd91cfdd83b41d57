// Names whose telling part comes late, and would be the part that a narrow bar cuts off.

import { Lru } from "./lru.js";

/** What may go, in turn: PyTorch's folders and then its file; Python's wrapping of a built-in; a kernel's type and namespaces. */
const LEADS = [
  /^\S*\/(?=[^/\s]+\(\d+\): )/,
  /^\S+\(\d+\): /,
  /^<built-in (method|function) (?=\w)/,
  /^void (\w+::|\(anonymous namespace\)::)*(?=\w+[<(])/,
];

/** @type {Lru<string[]>} */
const known = new Lru(4000);

/** The name, and then ever shorter forms of it. @param {string} name */
export function formsOf(name) {
  let forms = known.get(name);
  if (!forms) {
    let form = name;
    forms = [...new Set([name, ...LEADS.map((lead) => (form = form.replace(lead, "")))])];
    known.set(name, forms);
  }
  return forms;
}
