// Giving items a label, and asking which.

import { counted, fill, h } from "./dom.js";
import { decide } from "./undo.js";
import { button, name, picture } from "./widgets.js";

const MOST_OFFERED = 24, MOST_SHOWN = 5;

const nameOf = (cards) => (cards.length > 1 ? counted(cards.length, "item") : cards[0].name);

/** An empty `label` takes the decision back. Gives whether the change was made. */
export function relabel(cards, label, onUndone) {
  const request = { ids: cards.map((card) => card.id), labels: cards.map(() => label), shown: cards.map((card) => card.label ?? "") };
  const what = nameOf(cards);
  return decide(["label", request], ({ label: saved, isNewClass, undo }) => ({
    message: label ? `Labelled ${what} “${saved}”${isNewClass ? ", a new class" : ""}.` : `Took back the label “${cards[0].label}” of ${what}.`,
    opposite: ["label", undo],
    onUndone,
  }));
}

/** Ask for a class, old or new, and give it to `onAnswer`. No redraw reaches a dialog, so nothing typed is lost. */
export function askLabel(cards, classes, onAnswer) {
  const answer = (label) => {
    dialog.close();
    onAnswer(label);
  };
  /** The classes whose names the text only begins. It could then mean one of them, or a new one. */
  const begun = () => {
    const text = input.value.trim().toLowerCase(), found = classes.filter((label) => label.toLowerCase().startsWith(text));
    return !text || found.some((label) => label.toLowerCase() === text) ? [] : found;
  };
  const offered = h(".offered"), offer = () => {
    const fitting = classes.filter((label) => label.toLowerCase().includes(input.value.trim().toLowerCase()));
    const choices = fitting.slice(0, MOST_OFFERED).map((label) => button(name(label, label), () => answer(label)));
    fill(offered, choices, begun().length > 0 && button(`New class “${input.value.trim()}”`, () => answer(input.value), { kind: "quiet" }));
  };
  const input = h("input", { required: "", autocomplete: "off", "aria-label": "Label", placeholder: "A class below, or a new one", oninput: offer });
  const onsubmit = (event) => {
    event.preventDefault();
    const [completion] = begun();
    if (!completion) return answer(input.value);
    input.value = completion; // The next Enter saves it.
    offer();
  };
  const dialog = h("dialog.labelling", { onclose: () => dialog.remove() },
    h("h2", {}, name(`Label ${nameOf(cards)}`)), h(".strip", {}, cards.slice(0, MOST_SHOWN).map((card) => picture(card, 160))),
    h("form", { onsubmit }, input), offered,
    h("footer", {}, button("Save", () => input.form.requestSubmit(), { kind: "primary" }), button("Cancel", () => dialog.close())));
  offer();
  document.body.appendChild(dialog).showModal();
}

/** Where the labels are saved. */
export const savedIn = (table) => h("bdi.path", { title: `Give it to --labels: ${table}` }, table.split(/[\\/]/).slice(-2).join("/"));
