// Unlabelled: the items with no label, by the class that is suggested for them, the surest first.

import { addressOf, go, remember } from "./address.js";
import { get, latestOnly, poll, post, status } from "./api.js";
import { counted, display, fill, h, number, percent } from "./dom.js";
import { pressIn } from "./keyboard.js";
import { CELL_WIDTH, gridLayout, List } from "./list.js";
import { askLabel, relabel, savedIn } from "./relabelling.js";
import { button, complain, failed, JobState, name, picture, placeLink, state } from "./widgets.js";

export class Unlabelled {
  /** The items that are selected, by their ids. */
  selected = new Map();
  once = ["A"];

  constructor() {
    this.learning = new JobState("suggestions", {
      running: "Learning from the labelled items",
      meanwhile: "You can use the other screens meanwhile.",
      failed: "No labels could be suggested",
      again: "Try again",
    });
    this.list = new List("grid", {
      layout: gridLayout,
      load: (span) => get("suggested", { label: this.label, round: this.round, ...span }),
      render: (card, index) => this.tile(card, index),
      empty: () => state("Nothing is suggested for this class", "Choose another on the left."),
      onRest: (at) => remember({ at }),
      onDraw: () => this.showSelection(),
    });
    Object.assign(this, { latest: latestOnly(), body: h(".filling"), total: h("h2"), places: h("nav.places", { "aria-label": "Suggested classes" }) });
    Object.assign(this, { title: h("h2"), hint: h("p.hint"), accepted: h("span") });
    this.renew = button("", () => go(addressOf({ label: this.label }), { replace: true }), { key: "R" });
    this.clear = button("Select none", () => this.select([]), { key: "Escape", kind: "quiet" });
    this.other = button("Other…", () => this.chooseOther(), { key: "O", title: "Give the selected items another class, or a new one" });
    this.accept = button(this.accepted, () => this.acceptChosen(), { key: "A", kind: "primary" });
    this.renew.prepend((this.news = h("span")));
    this.review = h(".split.sorting", {},
      h("aside", {}, h(".toolbar", {}, this.total), this.places),
      h("section", {}, h(".toolbar", {}, this.title, this.hint, this.renew), this.list.element,
        h(".actions", {}, this.other, this.clear, h("span.gap"), this.accept)));
    this.element = h(".screen", {}, this.learning.notice, this.body);
    this.keys = {
      ...Object.fromEntries(["A", "O", "R", "Escape"].map((key) => [key, () => pressIn(this.element, key)])),
      ...this.list.pagingKeys(),
      ArrowUp: () => this.step(-1),
      ArrowDown: () => this.step(1),
    };
  }

  tick() {
    const isReady = this.learning.update();
    this.learning.warn(isReady, false);
    return isReady;
  }

  async show({ label, at }, isNavigation) {
    if (!this.tick()) return void display(this.body, this.learning.element);
    // The grid changes only when the user has asked for another, or has accepted what it showed.
    const isNew = isNavigation || this.isDone || !this.review.isConnected, round = isNew ? null : this.round;
    try {
      this.summary = await this.latest(get("unlabelled", { label, round }));
    } catch (error) {
      if (error.status !== 0) display(this.body, failed("The suggestions could not be shown", error));
      return;
    }
    const { rows, total, hasLearnt } = this.summary;
    if (!this.element.isConnected) return;
    if (!hasLearnt && status.jobs.suggestions.state === "done") post("jobs/suggestions/start").then(() => poll(), complain);
    if (!total) return void fill(this.body, this.finished());
    const place = rows.findIndex((row) => row.id === label);
    if (place < 0 || (!rows[place].count && !isNavigation)) {
      const next = [...rows.slice(place + 1), ...rows].find((row) => row.count);
      return go(addressOf({ label: next?.id ?? label }), { replace: true });
    }
    Object.assign(this, { label, place, round: round ?? this.summary.round, isDone: false });
    display(this.body, this.review);
    if (isNew) this.select([]);
    this.showPlaces();
    await this.list.reload(isNew ? Math.max(0, Number(at) || 0) : null);
  }

  finished() {
    const { table } = this.summary;
    return state("Every item has a label", table && ["They are saved in ", savedIn(table), ", which any command takes as --labels."],
      h("a.link", { href: "/labels" }, "Look for labels that may be wrong"));
  }

  showPlaces() {
    const { rows, total, differing } = this.summary, own = rows[this.place].name;
    fill(this.total, `${number(total)} to label`);
    fill(this.places, rows.filter((row) => row.name || row.count).map((row) =>
      placeLink({ ...row, name: row.name || "No suggestion" }, addressOf({ label: row.id }), row.id === this.label)));
    this.places.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    fill(this.title, name(own ? `${own}?` : "No suggestion"));
    fill(this.hint, own ? "Click any that are wrong and press O. Then accept the rest."
      : `Click some of one kind and press O to name it.${rows.length < 3 ? " Suggestions start with the second class." : ""}`);
    fill(this.news, `Show ${counted(differing, "new suggestion")}`);
    Object.assign(this.renew, { hidden: !differing, disabled: !differing });
  }

  step(by) {
    if (!this.review.isConnected) return;
    const { rows } = this.summary, others = by > 0 ? rows.slice(this.place + 1) : rows.slice(0, this.place).reverse();
    const next = others.find((row) => row.count);
    if (next) go(addressOf({ label: next.id }), { replace: true });
  }

  tile(card, index) {
    const facts = h("span.facts", {}, name(card.name), card.probability > 0 && h("span", { title: "How sure the suggestion is" }, percent(card.probability)));
    const onclick = (event) => this.toggle(card, index, event.shiftKey);
    const ondblclick = () => go(addressOf({ item: card.id }, "/"));
    return h("button.tile", { "data-id": card.id, title: card.path, onclick, ondblclick }, picture(card, CELL_WIDTH * 0.95), facts);
  }

  async toggle(card, index, isRange) {
    const from = isRange ? this.anchor ?? 0 : index, cards = new Map(this.selected);
    this.anchor = index;
    if (!isRange && cards.delete(card.id)) return this.select(cards.values());
    for (let at = Math.min(from, index); at <= Math.max(from, index); at++) {
      const row = this.list.row(at) ?? await this.list.rowAt(at);
      if (row) cards.set(row.id, row);
    }
    this.select(cards.values());
  }

  select(cards) {
    this.selected = new Map([...cards].map((card) => [card.id, card]));
    if (!this.selected.size) this.anchor = null;
    this.showSelection();
  }

  /** The items that A accepts: the selected ones, or else those that are seen. */
  get chosen() {
    const [start, end] = this.list.seen;
    return this.selected.size ? [...this.selected.values()] : Array.from({ length: end - start }, (_, at) => this.list.row(start + at)).filter(Boolean);
  }

  showSelection() {
    const { size } = this.selected, count = this.chosen.length, [start, end] = this.list.seen;
    for (const [index, { element }] of this.list.drawn) {
      element.setAttribute("aria-pressed", this.selected.has(element.dataset.id));
      element.classList.toggle("beyond", index < start || index >= end);
    }
    fill(this.accepted, size ? `Accept the ${number(size)} selected` : `Accept the ${number(count)} in view`);
    this.accept.disabled = !count || !this.summary?.rows[this.place]?.name;
    this.other.classList.toggle("primary", size > 0); // What is selected is usually what is wrong.
    this.accept.classList.toggle("primary", !size);
    this.other.disabled = this.clear.disabled = !size;
  }

  /** An undo returns to the class that is shown now, unless the user has left this screen. */
  wayBack() {
    const { label } = this;
    return () => this.element.isConnected && this.label !== label && go(addressOf({ label }), { replace: true });
  }

  async acceptChosen() {
    const isView = !this.selected.size;
    if (await relabel(this.chosen, this.summary.rows[this.place].name, this.wayBack())) this.isDone = isView;
    this.select([]);
  }

  chooseOther() {
    const cards = this.chosen, classes = this.summary.rows.map((row) => row.name).filter(Boolean);
    askLabel(cards, classes, async (label) => (await relabel(cards, label, this.wayBack())) && this.select([]));
  }
}
