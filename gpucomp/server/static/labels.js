// Labels: each item beside its nearest neighbours, the most suspect first.

import { addressOf, remember } from "./address.js";
import { get, latestOnly, status } from "./api.js";
import { counted, display, fill, h, percent } from "./dom.js";
import { pressIn } from "./keyboard.js";
import { List } from "./list.js";
import { askLabel, relabel, savedIn } from "./relabelling.js";
import { badge, button, failed, JobState, name, nameFilter, picture, state, tabs } from "./widgets.js";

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
      load: (span) => get("findings", { order: this.order, name: this.name, ...span }),
      render: (item, index) => this.row(item, index),
      empty: () => (this.name
        ? state("No name fits", "Change the filter to see the others.")
        : state("No label has been decided", "Labels that you correct or confirm are listed here.")),
      onRest: (at) => {
        const [start, end] = this.list.seen; // The keys act on a row that is seen.
        this.choose(Math.max(start, Math.min(end - 1, this.list.current)));
        remember({ at });
      },
    });
    Object.assign(this, { latest: latestOnly(), orders: h("div"), hint: h("p.hint"), filter: nameFilter(), body: h(".filling") });
    this.bar = h(".toolbar", {}, this.orders, this.filter, this.hint,
      button("Check again", this.auditing.start, { title: "Label every item anew, with your corrections" }));
    this.element = h(".screen", {}, this.bar, this.auditing.notice, this.body);

    const press = (key) => async () => {
      await this.step(0);
      pressIn(this.element.querySelector(".finding[aria-current=true]"), key);
    };
    this.keys = {
      ...Object.fromEntries([..."CKO"].map((key) => [key, press(key)])),
      ...this.list.pagingKeys((by) => this.step(by)),
      ArrowUp: () => this.step(-1),
      ArrowDown: () => this.step(1),
    };
  }

  tick() {
    const isReady = this.auditing.update();
    this.auditing.warn(isReady, this.summary?.outdated);
    this.bar.hidden = !isReady;
    return isReady;
  }

  async show({ order = "suspect", name: filter, at, row }, isNavigation) {
    if (!this.tick()) return void display(this.body, this.auditing.element);
    const check = status.jobs.labels.finished;
    try {
      this.summary = await this.latest(get("labels"));
    } catch (error) {
      if (error.status !== 0) fill(this.body, failed("The labels could not be shown", error));
      return;
    }
    // A new check has another order, with the new suspects at the top.
    const isRechecked = check !== (this.check ?? check), isNew = isNavigation || isRechecked || !this.list.element.isConnected;
    const [start, current] = [at, row ?? at].map((index) => (isRechecked ? 0 : Math.max(0, Number(index) || 0)));
    Object.assign(this, { order, check, name: filter });
    this.tick();
    this.showBar();
    if (isNew) {
      display(this.body, this.list.element);
      this.list.forget();
      this.choose(current);
    }
    await this.list.reload(isNew ? start : null);
    if (this.list.current >= this.list.total) this.choose(Math.max(0, this.list.total - 1));
  }

  showBar() {
    const { suspect, outliers, decided, corrected, unlabelled, table, classes } = this.summary;
    const choice = (id, text, count) => [addressOf({ order: id !== "suspect" && id, name: this.name }), id === this.order, text, count];
    const hint = classes.length > 1 ? "Corrections are saved to a CSV file. No picture is moved." : "It takes two classes to check labels, so see Outliers.";
    fill(this.orders, tabs("Order", [choice("suspect", "Suspect", suspect), choice("outliers", "Outliers", outliers), choice("decided", "Decided", decided)]));
    fill(this.hint,
      unlabelled > 0 && [h("a.link", { href: "/unlabelled" }, `${counted(unlabelled, "item has", "items have")} no label.`), " "],
      table ? [`${counted(corrected, "change")}, saved in `, savedIn(table)] : hint);
    this.filter.show(this.name);
  }

  choose(index) {
    this.list.mark(index);
    if (this.element.isConnected) remember({ row: index });
  }

  async step(by) {
    if (!this.list.total || !this.list.element.isConnected) return;
    const index = Math.max(0, Math.min(this.list.total - 1, this.list.current + by));
    this.list.reveal(index);
    this.choose(index);
    await this.list.rowAt(index);
  }

  row(item, index) {
    const set = async (label) => (await relabel([item], label)) && label && this.list.current === index && this.step(1);
    const isSuspect = item.predicted && item.predicted !== item.label && !item.hasChanged && this.order !== "outliers";
    const actions = h(".choices", {}, item.decided ? button("Take back", () => set("")) : [
      isSuspect && button(name(`Change to ${item.predicted}`, item.predicted), () => set(item.predicted), { key: "C", kind: "suggested" }),
      item.label && button("Keep", () => set(item.label), { key: "K", title: `Confirm ${item.label}` }),
    ], button("Other…", () => askLabel([item], this.summary.classes, set), { key: "O" }));
    const link = (card, side, ...caption) =>
      h("a.tile", { href: addressOf({ item: card.id }, "/"), title: card.path }, picture(card, side), caption);
    const neighbour = (card) => link(card, 130, h(card.label === item.label ? "span.agrees" : "span.disagrees", {}, name(card.label)));
    return h("article.finding", { onpointerdown: () => this.choose(index) },
      link(item, 160),
      h(".verdict", {}, h("small", {}, name(item.name, item.path)), h("h3", {}, labelOf(item)), h("p", {}, this.evidence(item)), actions),
      h(".neighbours", {}, item.neighbours.map(neighbour)));
  }

  evidence({ label, given, decided, hasChanged, predicted, probability, isOutlier, outlierScore }) {
    if (decided) return badge("keep", label === given ? "✓ Confirmed" : given ? "✓ Corrected" : "✓ Labelled");
    if (hasChanged) return [badge("changed", "Changed"), "Edited since the check"];
    const sure = `${percent(probability)} sure`;
    const distance = h("span", { title: "How much further than usual it lies from its nearest, in standard deviations" }, `Distance ${outlierScore.toFixed(1)}`);
    if (this.order === "outliers" || !predicted) return [isOutlier && badge("edited", "Outlier"), distance];
    if (predicted === label) return `The others agree, ${sure}`;
    return [badge("wrong", "Suspect"), h("span", { title: `Looks like ${predicted}` }, `${sure} of another label`)];
  }
}

function labelOf({ label, given }) {
  return [given && label !== given && [h("s", {}, name(given)), h("span", {}, "→")], name(label || "No label", label)];
}
