// Moving copies aside and back, with what the user is asked before and is told after.

import { change, get } from "./api.js";
import { bytes, counted, fill, h, sentence } from "./dom.js";
import { List } from "./list.js";
import { tell } from "./undo.js";
import { ask, button, complain, name, picture, state } from "./widgets.js";

const MOST_REASONS = 3;

const copies = (count, kind = "") => counted(count, `${kind}copy`, `${kind}copies`);

function report(summary, left, undoing) {
  const reasons = left.slice(0, MOST_REASONS).map(({ path, reason }) => h("small", {}, h("bdi", {}, path), `: ${sentence(reason)}`));
  const stayed = left.length > 0 && ` ${counted(left.length, "file")} stayed where ${left.length > 1 ? "they were" : "it was"}.`;
  tell([summary, stayed, reasons], undoing, left.length > 0);
}

function move(...request) {
  change(...request).then(({ done, left }) => {
    const summary = done.length ? `Moved ${copies(done.length)} aside.` : "Nothing was moved.";
    report(summary, left, done.length > 0 && (() => putBack(done)));
  }, complain);
}

/** `ids` may be null for all. */
export function putBack(ids) {
  change("restore", { ids }).then(({ done, left }) => report(`Put back ${copies(done.length)}.`, left), complain);
}

/** The user has chosen each of these, so one that is not safe goes too. */
function moveCopies(keeper, chosen) {
  const reviewed = chosen.filter((copy) => ["edited", "stays"].includes(copy.state)).map((copy) => copy.id);
  move("move", { keeper: keeper.id, ids: chosen.map((copy) => copy.id), reviewed });
}

export async function moveOne(keeper, copy) {
  const warning = [`It is ${copy.edit}. Deleting it may lose something that ${keeper.name} does not have.`];
  if (copy.state !== "stays" || await ask(`Move ${copy.name} all the same?`, warning, { yes: "Move it" })) moveCopies(keeper, [copy]);
}

export async function moveRest(keeper, waiting) {
  const safe = waiting.filter((copy) => copy.state !== "edited"), edited = waiting.length - safe.length;
  const answer = !edited ? "all" : await ask(
    `This group has ${copies(edited, "edited ")}`,
    [`An edited copy may show something that ${keeper.name} does not. Move it only if you have looked at it.`],
    safe.length
      ? { safe: `Move only ${copies(safe.length, "safe ")}`, all: `Move all ${waiting.length}` }
      : { all: `Move ${copies(edited, "edited ")}` });
  if (answer) moveCopies(keeper, answer === "all" ? waiting : safe);
}

export async function moveAllSafe({ safe, safeBytes, folder, plan }) {
  const explanation = [
    "Each is identical to its keeper, or the same picture resized or saved again, and holds nothing that its keeper lacks. It is checked once more before it moves. All other copies stay.",
    ["They go to ", h("bdi.path", {}, folder), `, and can be put back. Deleting them there frees ${bytes(safeBytes)}.`],
  ];
  if (await ask(`Move ${copies(safe, "safe ")} aside?`, explanation, { yes: "Move them" })) move("move-safe", { plan });
}

/** The copies that are aside. The list comes from the journal, so it outlasts a restart. */
export class MovedList {
  constructor() {
    this.list = new List("moves", {
      layout: () => ({ columns: 1, height: 76 }),
      load: (span) => get("moved", span),
      render: (copy) => h(".move", {},
        picture(copy, 80),
        h("div", {}, h("b", {}, name([copy.name, ...copy.companions].join(" + "))), h("small", {}, name(`${bytes(copy.bytes)}, from ${copy.path}`, copy.path))),
        picture(copy.keeper, 80),
        h("div", {},
          copy.keeper.gone ? h("b.warning", {}, "Its keeper is gone, so put it back")
            : copy.keeper.moved ? h("b.warning", {}, "Its keeper has been moved aside too") : h("span", {}, name(`Kept: ${copy.keeper.name}`)),
          h("small", {}, name(copy.keeper.path, copy.keeper.path))),
        button("Put back", () => putBack([copy.id]))),
      empty: () => state("Nothing has been moved aside", "Copies that you move are listed here, and can be put back, also after a restart."),
    });
    this.head = h(".toolbar");
    this.element = h(".screen", {}, this.head, this.list.element);
  }

  show({ moved, folder }) {
    fill(this.head,
      h("p", {}, `${copies(moved)} in `, h("bdi.path", {}, folder), `. Deleting ${moved > 1 ? "them" : "it"} there frees the space.`),
      h("span.gap"),
      button("Put all back", () => putBack(null))).hidden = !moved;
    return this.list.reload();
  }
}
