// Telling the user of a change, and taking this tab's changes back, the last first.

import { change } from "./api.js";
import { button, complain, toast } from "./widgets.js";

const undoings = [];

export function undo() {
  if (undoings.length) undoings.pop()();
  else toast("Nothing is left to undo in this tab. Earlier changes are under Moved aside, Not duplicates and Decided.");
}

export function tell(message, undoing, isComplaint = false) {
  if (undoing) undoings.push(undoing);
  toast(message, { action: undoing && button("Undo", undo, { key: "U" }), isComplaint });
}

/** `request` and `opposite` are the arguments of `change`. Gives whether the change was made. */
export function decide(message, request, opposite) {
  const undoing = () => change(...opposite).then(() => toast("Undone."), complain);
  return change(...request).then(() => (tell(message, undoing), true), complain);
}
