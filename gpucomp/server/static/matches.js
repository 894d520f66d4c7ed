// Search, with a query: an item or an upload, perhaps with a box on it, beside its matches.

import { addressOf, go, placeIn, remember } from "./address.js";
import { get, latestOnly, status } from "./api.js";
import { counted, fill, h } from "./dom.js";
import { chooser, searchUpload } from "./uploads.js";
import { badge, button, failed, JobState, name, outline, picture, progress, state } from "./widgets.js";

const MATCHES = 24;
const LEAST_DRAG = 8; // Pixels. Anything less was a click.

/** For the address of each place in the gallery, its first row that was last seen. */
export const scrolledTo = new Map();

/** Of the items that were clicked, so that their pictures can be shown before their matches come. */
const versions = new Map();

export function tile(card, side, place, { layers = [], caption = [] } = {}) {
  const onclick = () => versions.set(card.id, card.version);
  return h("a.tile", { href: addressOf({ ...place, item: card.id }, "/"), title: [card.path, card.note].filter(Boolean).join("\n"), onclick },
    picture(card, side, layers), name(card.name), caption);
}

export class Matches {
  constructor() {
    this.latest = latestOnly();
    this.reading = new JobState("gallery", {
      running: "Reading the gallery",
      meanwhile: "The matches will appear when it has been read. You can go on browsing.",
      failed: "The gallery could not be read",
    });
    Object.assign(this, { back: h("a.back"), stage: h(".stage"), about: h(".about"), results: h(".results", { tabindex: -1 }) });
    // A click may come before the scrolling has ended.
    for (const event of ["scrollend", "click"]) {
      this.results.addEventListener(event, () => this.isListed && remember({ top: Math.round(this.results.scrollTop) }));
    }
    this.element = h(".split.searching", {},
      h("aside", {}, h(".toolbar", {}, this.back, chooser(null)), this.stage, this.about), this.results);
    this.keys = { Escape: () => this.values.box && this.vary({ box: null }) };
  }

  vary = (changes) => go(addressOf({ ...this.values, k: null, top: null, ...changes }), { replace: "k" in changes });

  tick() {
    if (!status.jobs.gallery.finished) this.reading.update();
  }

  get isListed() {
    return this.element.isConnected && this.results.querySelector(".tiles") !== null;
  }

  async show(values) {
    const { item, upload, box } = values, subject = item ?? upload;
    const isOtherSearch = subject !== this.subject || box !== this.values.box;
    this.values = values;
    const place = placeIn(values);
    fill(this.back, "‹ Gallery").href = addressOf({ ...place, at: scrolledTo.get(addressOf(place, "/")) }, "/");
    if (subject !== this.subject) this.showQuery(item && status.areImages ? { id: item, version: versions.get(item) ?? Date.now() } : null);
    this.subject = subject;
    this.drawBox(box?.split(",").map(Number));
    if (!status.jobs.gallery.finished) {
      this.reading.update();
      return void fill(this.results, this.reading.element);
    }
    if (isOtherSearch) fill(this.results, h(".filling.delayed", {}, progress({}, "Searching")));
    try {
      const asked = { box, k: values.k ?? MATCHES };
      const found = await this.latest(item ? get("search", { item, ...asked }) : searchUpload(upload, asked));
      if (!this.query || found.query.gone || found.query.version !== (versions.get(item) ?? found.query.version)) this.showQuery(found.query);
      versions.set(item, found.query.version);
      this.drawBox(box?.split(",").map(Number));
      this.showAbout(found);
      const wasListed = this.isListed;
      this.showMatches(found);
      if (wasListed) return;
      this.results.scrollTop = Number(values.top) || 0;
      this.results.focus({ preventScroll: true });
    } catch (error) {
      if (error.status === 0 && this.isListed) return; // The banner says it, and the matches stay.
      const whole = box && this.query && button("Search the whole picture", () => this.vary({ box: null }));
      fill(this.results, h(".filling", {}, failed("This could not be searched for", error, whole || chooser())));
    }
  }

  showQuery(card) {
    Object.assign(this, { query: card, box: h(".box", { hidden: "" }), shared: h(".layer") });
    const surface = h(".layer.surface", { onpointerdown: (event) => this.drag(event) }, this.box);
    fill(this.stage, card ? picture(card, 600, this.shared, surface) : h(".frame"));
    fill(this.about);
  }

  showAbout({ query, note }) {
    const { box } = this.values, isPicture = status.areImages && !note;
    fill(this.about,
      h("h2", {}, name(query.name)),
      h("p.path", {}, h("bdi", {}, query.path ?? "From this computer. It is not added to the gallery.")),
      note && h("p.warning", {}, note),
      isPicture && (box
        ? button("Search the whole picture", () => this.vary({ box: null }), { key: "Escape" })
        : h("p.hint", {}, "Drag a box on the picture to look for that part.")));
  }

  drawBox(edges) {
    this.box.hidden = !edges;
    if (!edges) return;
    const [left, top, right, bottom] = edges.map((edge) => 100 * edge);
    this.box.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  }

  drag(start) {
    if (start.button) return;
    const surface = start.currentTarget, { x, y, width, height } = surface.getBoundingClientRect();
    const within = (value) => Math.min(1, Math.max(0, value));
    const edgesTo = (end) => {
      const across = [start.x, end.x].map((at) => within((at - x) / width));
      const down = [start.y, end.y].map((at) => within((at - y) / height));
      return [Math.min(...across), Math.min(...down), Math.max(...across), Math.max(...down)];
    };
    surface.setPointerCapture(start.pointerId);
    surface.onpointermove = (event) => this.drawBox(edgesTo(event));
    surface.onpointerup = surface.onpointercancel = (end) => {
      surface.onpointermove = surface.onpointerup = surface.onpointercancel = null;
      const isBox = end.type === "pointerup" && Math.min(Math.abs(end.x - start.x), Math.abs(end.y - start.y)) >= LEAST_DRAG;
      if (isBox) this.vary({ box: edgesTo(end).map((edge) => edge.toFixed(4)).join() });
      else this.drawBox(this.values.box?.split(",").map(Number));
    };
  }

  showMatches({ matches, deleted, more }) {
    const key = JSON.stringify([matches, deleted]);
    if (key === this.key && this.isListed) return;
    this.key = key;
    const verified = matches.filter((card) => card.verified), partial = matches.filter((card) => card.partial);
    const [indirect, others] = [true, false].map((is) => matches.filter((card) => !card.outline && card.indirect === is));
    const mark = (card) => fill(this.shared, card && outline(card.inQuery));
    const usual = !this.values.box && verified[0]; // It shows what part of the query was found.
    const match = (card) => {
      const caption = h("span.facts", {}, name(card.folder), h("span", { title: "Lower is closer" }, card.score.toFixed(2)));
      const layers = card.outline && outline(card.outline);
      const element = tile(card, 200, placeIn(this.values), { layers, caption });
      if (!card.outline) return element;
      element.onpointerenter = element.onfocus = () => mark(card);
      element.onpointerleave = element.onblur = () => mark(usual);
      element.classList.add(card.verified ? "verified" : "partial");
      return element;
    };
    const section = (title, explanation, cards) => cards.length > 0 &&
      [h(".heading", {}, h("h2", {}, title), h("p.hint", {}, explanation)), h(".tiles", {}, cards.map(match))];
    mark(usual);
    fill(this.results,
      deleted > 0 && h("p.warning", {}, `${counted(deleted, "match", "matches")} left out, because the file has been deleted.`),
      section([badge("keep", "✓"), counted(verified.length, "verified match", "verified matches")],
        "The part that is shared with the query is outlined.", verified),
      section(counted(partial.length, "partial match", "partial matches"), "Only the small part that is outlined is shared.", partial),
      section("Indirect matches", "These were found by way of other matches, and are not verified.", indirect),
      section("Look-alikes", `${verified.length || !status.areImages ? "" : "No match was verified. "}The closest come first.`, others),
      !matches.length && h(".filling", {}, state("There is nothing to compare it with", "Add more items to the gallery, and press Refresh.")),
      more && h("p.more", {}, button("Show more", () => this.vary({ k: 2 * matches.length }))));
  }
}
