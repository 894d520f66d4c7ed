// Labels: each item beside its nearest neighbours, the most suspect first.

import { addressOf, remember } from "./address.js";
import { get, latestOnly } from "./api.js";
import { counted, fill, h } from "./dom.js";
import { List } from "./list.js";
import { decide, undo } from "./undo.js";
import { badge, button, failed, JobState, name, picture, state, tabs } from "./widgets.js";

const ROW_HEIGHT = 176;

export class Labels {
  constructor() {
    this.auditing = new JobState("labels", {
      running: "Checking the labels",
      meanwhile: "Each item is labelled from all the others. You can use the other screens meanwhile.",
      failed: "The labels could not be checked",
      outdated: "The gallery has changed since these labels were checked.",
      again: "Check again",
    });
    this.list = new List("findings", {
      layout: () => ({ columns: 1, height: ROW_HEIGHT }),
      load: (span) => get("findings", { order: this.order, ...span }),
      render: (item, index) => this.row(item, index),
      empty: () => state("No label has been decided", "Labels that you correct or confirm are listed here."),
      onRest: (at) => remember({ at }),
    });
    Object.assign(this, { latest: latestOnly(), bar: h(".toolbar"), body: h(".filling") });
    this.classes = h("datalist", { id: "classes" });
    this.element = h(".screen", {}, this.bar, this.auditing.notice, this.body, this.classes);

    const press = (key) => () => this.element.querySelector(`.finding[aria-current=true] [aria-keyshortcuts=${key}]`)?.click();
    this.keys = { C: press("C"), K: press("K"), O: press("O"), U: undo, ArrowUp: () => this.step(-1), ArrowDown: () => this.step(1) };
  }

  tick() {
    const isReady = this.auditing.update();
    this.auditing.warn(isReady, this.summary?.outdated);
    this.bar.hidden = !isReady;
    return isReady;
  }

  async show({ order = "suspect", at }, isNavigation) {
    if (!this.tick()) return void fill(this.body, this.auditing.element);
    try {
      this.summary = await this.latest(get("labels"));
    } catch (error) {
      return void fill(this.body, failed("The labels could not be shown", error));
    }
    const isNew = isNavigation || order !== this.order || !this.list.element.isConnected, start = Math.max(0, Number(at) || 0);
    this.order = order;
    this.tick();
    this.showBar();
    fill(this.classes, this.summary.classes.map((value) => h("option", { value })));
    if (isNew) {
      fill(this.body, this.list.element);
      this.list.forget();
      this.list.mark(start);
    }
    await this.list.reload(isNew ? start : null);
  }

  showBar() {
    const { suspect, outliers, decided, corrected, table, classes } = this.summary;
    const choice = (id, text, count) => [addressOf({ order: id !== "suspect" && id }), id === this.order, text, count];
    const hint = classes.length > 1 ? "Corrections are saved to a CSV file. No picture is moved." : "All items have one label, so see Outliers, or start with --labels.";
    const saved = table
      ? [`${counted(corrected, "correction")}, saved in `, h("bdi.path", { title: `Give it to --labels: ${table}` }, table.split(/[\\/]/).slice(-2).join("/"))]
      : hint;
    fill(this.bar,
      tabs("Order", [choice("suspect", "Suspect", suspect), choice("outliers", "Outliers", outliers), choice("decided", "Decided", decided)]),
      h("p.hint", {}, saved),
      button("Check again", this.auditing.start, { title: "Label every item anew, with your corrections" }));
  }

  step(by) {
    const index = this.list.current + by;
    if (index < 0 || index >= this.list.total) return;
    this.list.reveal(index);
    this.list.mark(index);
  }

  row(item, index) {
    const set = async (label) => {
      const { id } = item, now = label ?? item.given;
      const opposite = { id, label: item.decided ? item.label : null, shown: now };
      const isDone = await decide(`${item.name} is “${now}”.`, ["label", { id, label, shown: item.label }], ["label", opposite]);
      if (isDone && label !== null && this.list.current === index) this.step(1);
    };
    const actions = h(".choices"), isSuspect = item.predicted !== item.label && this.order !== "outliers";
    const offer = () => fill(actions, item.decided ? button("Take back", () => set(null)) : [
      isSuspect && button(name(`Change to ${item.predicted}`, item.predicted), () => set(item.predicted), { key: "C", kind: "suggested" }),
      button("Keep", () => set(item.label), { key: "K", title: `Confirm ${item.label}` }),
      button("Other…", type, { key: "O" }),
    ]);
    function type() {
      const input = h("input", { list: "classes", required: "", "aria-label": "New label", placeholder: "New label", onkeydown: (event) => event.key === "Escape" && offer() });
      const onsubmit = (event) => {
        event.preventDefault();
        set(input.value.trim().normalize());
      };
      fill(actions, h("form", { onsubmit }, input, h("button.primary", {}, "Save"), button("Cancel", offer, { type: "button" })));
      input.focus();
    }
    offer();
    const link = (card, side, ...caption) =>
      h("a.tile", { href: addressOf({ item: card.id }, "/"), title: card.path }, picture(card, side), caption);
    const neighbour = (card) => link(card, 130, h(card.label === item.label ? "span.agrees" : "span.disagrees", {}, name(card.label)));
    return h("article.finding", { onpointerdown: () => this.list.mark(index) },
      link(item, 160),
      h(".verdict", {}, h("small", {}, name(item.name, item.path)), h("h3", {}, labelOf(item)), h("p", {}, this.evidence(item)), actions),
      h(".neighbours", {}, item.neighbours.map(neighbour)));
  }

  evidence({ label, given, decided, predicted, probability, isOutlier, outlierScore }) {
    if (decided) return badge("keep", label === given ? "✓ Confirmed" : "✓ Corrected");
    const sure = `${Math.min(99, Math.round(100 * probability))}% sure`;
    const distance = h("span", { title: "How much further than usual it lies from its nearest, in standard deviations" }, `Distance ${outlierScore.toFixed(1)}`);
    if (this.order === "outliers") return [isOutlier && badge("edited", "Outlier"), distance];
    if (predicted === label) return `The others agree, ${sure}`;
    return [badge("wrong", "Suspect"), h("span", { title: `Looks like ${predicted}` }, `${sure} of another label`)];
  }
}

function labelOf({ label, given }) {
  return [label !== given && [h("s", {}, name(given)), h("span", {}, "→")], name(label, label)];
}
