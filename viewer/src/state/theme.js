// The light or dark theme. It follows the system unless the user has chosen one.

const KEY = "tracewell-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
/** @type {(() => void)[]} */
const listeners = [];
let chosen = stored((storage) => storage.getItem(KEY));

/** A browser may refuse storage to a framed page. @template T @param {(storage: Storage) => T} use */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function apply() {
  document.documentElement.dataset.theme = chosen ?? (system.matches ? "dark" : "light");
  for (const listener of listeners) listener();
}

export function toggleTheme() {
  const isDark = document.documentElement.dataset.theme !== "dark";
  const choice = (chosen = isDark === system.matches ? null : isDark ? "dark" : "light");
  stored((storage) => (choice ? storage.setItem(KEY, choice) : storage.removeItem(KEY)));
  apply();
}

/** Calls `listener` whenever a canvas must be drawn anew: for another theme, or another density. @param {() => void} listener */
export function onLookChange(listener) {
  listeners.push(listener);
}

function watchDensity() {
  matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", watchDensity, {
    once: true,
  });
  apply();
}

system.addEventListener("change", apply);
watchDensity();
