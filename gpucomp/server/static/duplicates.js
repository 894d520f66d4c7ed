// Duplicates: the groups on the left, and one of them, with what can be decided, on the right.

import { addressOf, go, remember } from "./address.js";
import { get, latestOnly, status } from "./api.js";
import { bytes, display, fill, h, number } from "./dom.js";
import { pressIn } from "./keyboard.js";
import { List } from "./list.js";
import { MovedList, moveAllSafe, moveOne, moveRest, putBack } from "./moves.js";
import { Pair, STATES } from "./pair.js";
import { decide } from "./undo.js";
import { button, failed, JobState, name, nameFilter, picture, state, tabs } from "./widgets.js";

const FILTERS = { "": "All", identical: "Identical", same: "Same", stays: "Must stay", edited: "Edited" };
const VIEWS = { side: ["Side by side", "S"], flip: ["Flip", "F"], differences: ["Differences", "D"] };
const ROW_HEIGHT = 68;
const isWaiting = (copy) => copy.state in FILTERS;

export class Duplicates {
  once = [..."XMA"];

  constructor() {
    this.finding = new JobState("duplicates", {
      running: "Looking for copies",
      meanwhile: "Every picture is read once. You can use the other screens meanwhile.",
      failed: "The copies could not be found",
      outdated: "The gallery has changed since these copies were found.",
      again: "Search again",
    });
    this.list = new List("groups", {
      layout: () => ({ columns: 1, height: ROW_HEIGHT }),
      load: (span) => get("groups", { show: this.values.show, name: this.values.name, ...span }),
      render: (row) => this.row(row),
      empty: () => null,
    });
    Object.assign(this, { latest: latestOnly(), pair: new Pair(), moved: new MovedList(), place: 0 });
    Object.assign(this, { filters: h(".contents"), filter: nameFilter(), tools: h(".contents"), body: h(".filling") });
    this.bar = h(".toolbar", {}, this.filters, this.filter, h("span.gap"), this.tools);
    Object.assign(this, { members: h("nav.members", { "aria-label": "Members" }), views: h(".views"), actions: h(".actions") });
    this.review = h(".split.reviewing", {}, this.list.element,
      h("section", {}, h(".top", {}, this.members, h("div", {}, this.pair.label, this.views)), this.pair.element, this.actions));
    this.element = h(".screen", {}, this.bar, this.finding.notice, this.body);

    this.keys = {
      ...Object.fromEntries([..."AKNXMSFD"].map((key) => [key, () => pressIn(this.element, key)])),
      ...this.list.pagingKeys((by) => this.step(by)),
      ArrowUp: () => this.step(-1),
      ArrowDown: () => this.step(1),
      ArrowLeft: () => this.turn(-1),
      ArrowRight: () => this.turn(1),
    };
  }

  vary = (changes) => go(addressOf({ ...this.values, ...changes }), { replace: true });

  tick() {
    this.finding.warn(this.finding.update() && this.values.show !== "moved", this.summary?.outdated);
  }

  async show(values, isNavigation) {
    const isOtherList = values.show !== this.values?.show || values.name !== this.values?.name;
    if (isOtherList) this.place = 0;
    this.values = values;
    this.tick();
    try {
      if (!isNavigation) this.isStale = true;
      // Even a summary that is at hand takes its turn, which ends any earlier call.
      this.summary = await this.latest((this.isStale ?? true) ? get("duplicates") : Promise.resolve(this.summary));
      this.isStale = false;
      this.showBar();
      this.tick();
      if (values.show === "moved") await this.display(this.moved.element).moved.show(this.summary);
      else if (!this.summary.groups) this.display(this.finding.element);
      else await this.showGroups(isOtherList);
    } catch (error) {
      if (error.status !== 0) this.display(failed("The copies could not be shown", error, button("Search again", this.finding.start)));
    }
  }

  display(element) {
    display(this.body, element);
    return this;
  }

  showBar() {
    const { groups, moved, safe, safeBytes, movable } = this.summary, { show = "", view, name: filter } = this.values;
    const choice = (id, text, count) => [addressOf({ show: id, view, name: filter }), id === show, text, count];
    const everySafe = `Move ${safe > 1 ? `all ${number(safe)} safe copies` : "the safe copy"} · ${bytes(safeBytes ?? 0)}`;
    fill(this.filters,
      tabs("Relation", Object.entries(FILTERS).map(([id, text]) => choice(id, text, groups?.[id || "all"]))),
      tabs("Decided", [choice("distinct", "Not duplicates", groups?.distinct), choice("moved", "Moved aside", moved)]));
    this.filter.show(filter);
    this.filter.hidden = !groups || show === "moved";
    fill(this.tools, !this.filter.hidden && [
      button("Search again", this.finding.start),
      safe > 0 && movable && !filter && button(everySafe, () => moveAllSafe(this.summary), { key: "A" }),
    ]);
  }

  /** The group that the address names; or, if that has left the list, the one that took its place. */
  async showGroups(isOtherList) {
    const { show, group, copy, name: filter } = this.values;
    const { total, selected } = await this.latest(get("groups", { show, name: filter, group, count: "0" }));
    if (!total) return void this.display(this.nothing());
    this.place = selected ?? Math.min(this.place, total - 1);
    const id = selected === null ? (await this.latest(get("groups", { show, name: filter, start: this.place, count: 1 }))).rows[0].id : group;
    this.group = await this.latest(get(`groups/${id}`, { copy, show }));
    Object.assign(this.values, { group: id, copy: selected === null ? null : copy });
    if (!this.element.isConnected) return;
    remember(this.values);
    this.display(this.review).showGroup();
    const version = JSON.stringify([show, filter, status.revision, status.jobs.duplicates.finished]);
    if (version !== this.listed) await this.list.reload(isOtherList ? this.place : null);
    this.listed = version;
    this.list.reveal(this.place);
    this.list.mark(this.place);
  }

  nothing() {
    const { found, groups, moved } = this.summary, { show } = this.values;
    if (this.values.name) return state("No name fits", "Change the filter to see the other groups.");
    if (show === "distinct") return state("No pair has been marked", "A copy that you mark as not a duplicate is listed here, and is never moved.");
    if (show === "stays") return state("No copy must stay", "A copy that looks the same but holds something of its own is listed here.");
    if (groups.all) return state(`No ${show === "same" ? "resized or resaved" : show} copies are left`, "Choose All to see the other groups.");
    if (!found && !moved) return state("No copies were found", "Every item is the only one of its kind. Search again when you have added more.");
    return state("Nothing is left to review", moved > 0 && "Moved aside lists the copies that you moved, and can put them back.");
  }

  row({ id, keeper, counts, bytes: size }) {
    const copies = Object.entries(counts).map(([kind, count]) => `${number(count)}\u00a0${{ distinct: "marked", stays: "must stay" }[kind] ?? kind}`);
    const choose = (event) => {
      event.stopPropagation(); // The row outlives changes of the view, so its address may be old.
      event.preventDefault();
      if (event.detail) event.currentTarget.blur();
      go(addressOf({ ...this.values, group: id, copy: null }));
    };
    return h("a.group", { href: addressOf({ show: this.values.show, group: id }), onclick: choose },
      picture(keeper, 60), name(keeper.name, keeper.path), h("b", {}, bytes(size)), h("small", {}, copies.join(", ")));
  }

  async step(by) {
    const place = Math.max(0, Math.min(this.list.total - 1, this.place + by));
    const row = this.review.isConnected && place !== this.place && await this.list.rowAt(place);
    if (!row) return;
    this.list.reveal((this.place = place));
    this.list.mark(this.place);
    this.vary({ group: row.id, copy: null });
  }

  turn(by) {
    if (!this.review.isConnected) return;
    const copies = this.group.members.filter((member) => member.state !== "keep");
    const at = copies.findIndex((member) => member.id === (this.values.copy ?? this.group.copy.id));
    this.vary({ copy: copies.at((at + by) % copies.length).id });
  }

  showGroup() {
    const { members, keeper, copy } = this.group, { view = "side" } = this.values;
    const key = JSON.stringify(members);
    if (key !== this.membersKey) {
      fill(this.members, [keeper, ...members.filter((member) => member.id !== keeper.id)].map((member) =>
        h(`button.member.${member.state}`, { "data-id": member.id, title: member.path, onclick: () => member === keeper || this.vary({ copy: member.id }) },
          picture({ ...member, isLazy: true }, 90), h("span", {}, STATES[member.state].replace("a duplicate", "a copy").replace(" aside", "")))));
    }
    this.membersKey = key;
    for (const element of this.members.children) element.setAttribute("aria-current", element.dataset.id === copy.id);
    this.members.querySelector("[aria-current=true]").scrollIntoView({ block: "nearest", inline: "nearest" });

    this.pair.show(this.group, view);
    const choose = (id) => () => (id === "flip" && view === id ? this.pair.flip() : this.vary({ view: id === "side" ? null : id }));
    fill(this.views, Object.entries(VIEWS).map(([id, [text, key]]) =>
      button(text, choose(id), { key, "aria-pressed": String(id === this.pair.view), disabled: !this.pair.canAlign && id !== "side" })));
    this.showActions();
  }

  showActions() {
    const { members, keeper, copy } = this.group, movable = this.summary.movable && !keeper.gone;
    const pair = { id: copy.id, keeper: keeper.id }, { show } = this.values;
    const waiting = members.filter((member) => isWaiting(member) && (!show || member.state === show) && member.state !== "stays");
    const act = (text, key, work, options) => button(text, () => {
      Object.assign(this.values, { copy: key === "K" ? keeper.id : null });
      remember(this.values);
      work();
    }, { key, ...options });
    const keep = () => decide(["keep", { id: copy.id }], ({ was }) =>
      ({ message: `Made ${copy.name} the keeper.`, opposite: was ? ["keep", { id: was }] : ["unkeep", { id: copy.id }] }));
    const mark = () => decide(["distinct", pair], () => ({ message: `Marked ${copy.name} as not a duplicate.`, opposite: ["alike", pair] }));
    const unmark = () => decide(["alike", pair], () => ({ message: `Marked ${copy.name} as a duplicate.`, opposite: ["distinct", pair] }));
    fill(this.actions,
      copy.state === "moved" ? act("Put it back", "X", () => putBack(copy)) : [
        act("Keep this one", "K", keep, { disabled: copy.gone }),
        copy.state === "distinct" ? act("It is a duplicate", "N", unmark) : act("Not a duplicate", "N", mark),
        act("Move this one", "X", () => moveOne(keeper, copy), { disabled: !movable || !isWaiting(copy) }),
      ],
      h("span.gap"),
      act("Move the rest aside", "M", () => moveRest(keeper, waiting), {
        kind: "primary", disabled: !movable || !waiting.length, title: !this.summary.movable && "The rows of a stack cannot be moved",
      }));
  }
}
