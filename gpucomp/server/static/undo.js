// Telling the user of a change, and taking this tab's changes back, the last first.

import { change } from "./api.js";
import { sentence } from "./dom.js";
import { button, complain, toast } from "./widgets.js";

const undoings = [];

export function undo() {
  const last = undoings.pop();
  if (!last) return void toast("Nothing is left to undo in this tab. Earlier changes are under Moved aside, Not duplicates and Decided.");
  change(...last.opposite).then((answer) => {
    const problem = last.problemIn?.(answer);
    last.onUndone?.();
    toast([problem ? "Not wholly undone: " : "Undone: ", last.message, problem], { isComplaint: Boolean(problem) });
  }, (error) => {
    if (error.status === 0) undoings.push(last); // The server did not hear of it.
    complain({ message: `Not undone: ${last.message} ${sentence(error.message)}` });
  });
}

/**
 * Make a change and tell of it. Gives whether it was made.
 * @param request   The arguments of `change`.
 * @param describe  Gives, for the server's answer, the `message`, the `opposite` request if anything
 *                  was changed, and perhaps `onUndone()` and `problemIn(answer)`, which says what was left undone.
 */
export function decide(request, describe) {
  return change(...request).then((answer) => {
    const done = describe(answer), problem = done.problemIn?.(answer);
    if (done.opposite) undoings.push(done);
    toast([done.message, problem], { action: done.opposite && button("Undo", undo, { key: "U" }), isComplaint: Boolean(problem) });
    return true;
  }, complain);
}
