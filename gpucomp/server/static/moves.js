// Moving copies aside and back, with what the user is asked before and is told after.

import { get } from "./api.js";
import { bytes, counted, fill, h, sentence } from "./dom.js";
import { List } from "./list.js";
import { decide } from "./undo.js";
import { ask, button, name, picture, state } from "./widgets.js";

const MOST_REASONS = 3;

const copies = (count, kind = "") => counted(count, `${kind}copy`, `${kind}copies`);

function problemIn({ left }) {
  const reasons = left.slice(0, MOST_REASONS).map(({ path, reason }) => h("small", {}, h("bdi", {}, path), `: ${sentence(reason)}`));
  return left.length > 0 && h("span", {}, ` ${counted(left.length, "file")} stayed where ${left.length > 1 ? "they were" : "it was"}.`, reasons);
}

/** `cards` are the copies that were chosen, if they are known. */
function transfer(request, cards, words, opposite) {
  decide(request, ({ done }) => {
    const what = (done.length === 1 && cards.find((card) => card.id === done[0])?.name) || copies(done.length);
    return done.length ? { message: words(what), opposite: [opposite, { ids: done }], problemIn } : { message: "Nothing was moved.", problemIn };
  });
}

const move = (request, cards = []) => transfer(request, cards, (what) => `Moved ${what} aside.`, "restore");

/** With no `copy`, all go back. */
export const putBack = (copy) => transfer(["restore", { ids: copy && [copy.id] }], copy ? [copy] : [], (what) => `Put back ${what}.`, "move-again");

/** The user has chosen each of these, so one that is not safe goes too. */
function moveCopies(keeper, chosen) {
  const reviewed = chosen.filter((copy) => ["edited", "stays"].includes(copy.state)).map((copy) => copy.id);
  move(["move", { keeper: keeper.id, ids: chosen.map((copy) => copy.id), reviewed }], chosen);
}

export async function moveOne(keeper, copy) {
  const warning = [`It is ${copy.edit}. Deleting it may lose something that ${keeper.name} does not have.`];
  if (copy.state !== "stays" || await ask(`Move ${copy.name} all the same?`, warning, { yes: "Move it" }, true)) moveCopies(keeper, [copy]);
}

export async function moveRest(keeper, waiting) {
  const safe = waiting.filter((copy) => copy.state !== "edited"), edited = waiting.length - safe.length;
  const answer = !edited ? "all" : await ask(
    `This group has ${copies(edited, "edited ")}`,
    [`An edited copy may show something that ${keeper.name} does not. Move it only if you have looked at it.`],
    safe.length
      ? { safe: `Move only ${copies(safe.length, "safe ")}`, all: `Move all ${waiting.length}` }
      : { all: `Move ${copies(edited, "edited ")}` },
    !safe.length);
  if (answer) moveCopies(keeper, answer === "all" ? waiting : safe);
}

export async function moveAllSafe({ safe, safeBytes, folder, plan }) {
  const explanation = [
    "Each is identical to its keeper, or the same picture resized or saved again, and holds nothing that its keeper lacks. It is checked once more before it moves. All other copies stay.",
    ["They go to ", h("bdi.path", {}, folder), `, and can be put back. Deleting them there frees ${bytes(safeBytes)}.`],
  ];
  if (await ask(`Move ${copies(safe, "safe ")} aside?`, explanation, { yes: "Move them" })) move(["move-safe", { plan }]);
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
        button("Put back", () => putBack(copy))),
      empty: () => state("Nothing has been moved aside", "Copies that you move are listed here, and can be put back, also after a restart."),
    });
    this.head = h(".toolbar");
    this.element = h(".screen", {}, this.head, this.list.element);
  }

  show({ moved, folder }) {
    fill(this.head,
      h("p", {}, `${copies(moved)} in `, h("bdi.path", {}, folder), `. Deleting ${moved > 1 ? "them" : "it"} there frees the space.`),
      h("span.gap"),
      button("Put all back", () => putBack())).hidden = !moved;
    return this.list.reload();
  }
}
