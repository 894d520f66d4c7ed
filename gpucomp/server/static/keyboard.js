// The keys. One that is pressed while the screen is about to be replaced waits its turn.

const MOVES = /^(Arrow|Page|Home|End|Escape)/;
const PATIENCE_MS = 30_000; // By then, nobody expects a key to act.

const waiting = [];
let current, isBusy, isDraining = false, last = null, lastPressed = 0;

/** `screen()` gives the screen, whose `keys` act. A key in its `once` is not taken twice at a time. */
export function listen(screen, busy) {
  [current, isBusy] = [screen, busy];
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("main input")) return;
    // What follows a waiting key may be meant for the box that it will open.
    const isAhead = (waiting.length > 0 || isDraining) && /^(.|Enter|Backspace)$/u.test(event.key);
    if (!isAhead && (document.querySelector("dialog[open]") || !actionOf(event.key))) return;
    event.preventDefault();
    // A key that is held must not decide what has not been seen yet.
    if (!event.repeat || (MOVES.test(event.key) && !waiting.length)) press(event.key);
  });
  // Nor must a double click. A single one does what its key does, to whatever is shown by then.
  addEventListener("click", (event) => {
    const button = event.isTrusted && event.target.closest(":is(.actions, .choices, .move) button");
    const key = button && button.getAttribute("aria-keyshortcuts");
    if (!button || !(event.detail > 1 || (key && isBusy()))) return;
    event.stopPropagation();
    if (event.detail <= 1) press(key);
  }, { capture: true });
}

const shortcut = (key) => (key.length === 1 ? key.toUpperCase() : key);
const actionOf = (key) => current()?.keys?.[shortcut(key)];

function press(key) {
  if (isBusy() && shortcut(key) === last && current().once?.includes(last)) return;
  last = shortcut(key);
  lastPressed = Date.now();
  waiting.push(key);
  resume();
}

/** Act on the waiting keys, for as long as the screen shows how things stand. */
export async function resume() {
  if (isDraining) return;
  if (Date.now() - lastPressed > PATIENCE_MS) forgetKeys();
  isDraining = true;
  try {
    while (waiting.length) {
      const dialog = document.querySelector("dialog[open]");
      if (dialog) typeInto(dialog, waiting.shift());
      else if (isBusy()) break;
      else await actionOf(waiting.shift())?.();
    }
  } finally {
    isDraining = false;
  }
  if (!isBusy()) last = null;
}

/** A question that has not been seen takes no answer, but a box for text takes what was typed. */
function typeInto(dialog, key) {
  const input = dialog.querySelector("input");
  if (!input) return;
  if (key === "Enter") input.form.requestSubmit();
  else if (key === "Escape") dialog.close();
  else if (key === "Backspace") input.value = input.value.slice(0, -1);
  else if ([...key].length === 1) input.value += key;
  input.dispatchEvent(new Event("input"));
}

/** After a refusal, or on another screen, the keys that wait no longer mean what they did. */
export function forgetKeys() {
  waiting.length = 0;
}

/** A key does what its button in `element` does, and nothing while that is not offered. */
export const pressIn = (element, key) => element?.querySelector(`[aria-keyshortcuts=${key}]:enabled`)?.click();
