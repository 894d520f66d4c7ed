// Search, before there is a query: the gallery, by folder, label, cluster or issue, and by name.

import { addressOf, placeIn, remember } from "./address.js";
import { get, latestOnly, status } from "./api.js";
import { counted, display, fill, h, sentence } from "./dom.js";
import { CELL_WIDTH, gridLayout, List } from "./list.js";
import { scrolledTo, tile } from "./matches.js";
import { chooser } from "./uploads.js";
import { JobState, name, nameFilter, placeLink, progress, state, tabs } from "./widgets.js";

// For each way to browse: its tab, its address on the server, and the words of its job if it has one.
const WAYS = {
  folder: ["Folders", "folders"],
  label: ["Labels", "classes"],
  cluster: ["Clusters", "clusters", {
    running: "Finding the clusters",
    failed: "The clusters could not be found",
    outdated: "The gallery has changed since these clusters were found.",
    again: "Find again",
    none: "No two items show the same scene or object.",
  }],
  issue: ["Issues", "issues", {
    running: "Auditing the gallery",
    failed: "The gallery could not be audited",
    outdated: "The gallery or its labels have changed since the audit.",
    again: "Audit again",
    none: "The audit found nothing wrong.",
  }],
};

export class Browse {
  constructor() {
    this.list = new List("grid", {
      layout: gridLayout,
      load: (span) => get("items", { ...this.place, ...span }),
      render: (card) => tile(card, CELL_WIDTH * 0.95, this.place),
      empty: () => (this.place.name
        ? state("No name fits", "Change the filter, or choose another place on the left.")
        : state("Nothing is here now", "Its items were moved or relabelled. Choose another place on the left.")),
      onRest: (at) => {
        remember({ at });
        scrolledTo.set(addressOf(this.place, "/"), at);
      },
      onTotal: (total) => fill(this.count, counted(total, "item")),
    });
    Object.assign(this, { latest: latestOnly(), filter: nameFilter(), notices: h("div"), meaning: h("p.hint.meaning"), keys: this.list.pagingKeys() });
    Object.assign(this, { switcher: h("div"), places: h("nav.places", { "aria-label": "Places" }), title: h("h2"), count: h("small") });
    const hint = h("p.hint", {}, `Click, drop or paste ${status.areImages ? "a picture" : "a file"} to search.`);
    this.element = h(".split.browsing", {},
      h("aside", {}, this.switcher, this.places),
      h("section", {}, h(".toolbar", {}, this.title, this.count, h("span.gap"), hint, this.filter, chooser()), this.notices, this.meaning, this.list.element));
  }

  /** Whether the places can be listed. */
  tick() {
    const isReady = this.job?.update() ?? true;
    this.job?.warn(isReady, this.isOutdated);
    if (!isReady) display(this.places, this.job.element);
    return isReady;
  }

  async show(values, isNavigation) {
    const isNew = isNavigation || !this.place, way = values.by in WAYS ? values.by : "folder";
    if (way !== this.way) {
      const [, path, words] = WAYS[way];
      Object.assign(this, { way, path, job: words && new JobState(path, words), isOutdated: false });
      fill(this.places, progress({}, "Listing"));
      fill(this.notices, this.job?.notice);
      fill(this.meaning);
    }
    this.place = placeIn(values);
    this.filter.show(values.name);
    fill(this.switcher, tabs("Browse by", Object.entries(WAYS).map(([by, [text]]) =>
      [addressOf({ by: by !== "folder" && by, name: values.name }, "/"), by === way, text])));
    if (!values[way]) fill(this.title, "All items");
    if (isNew) this.list.forget(); // Their links lead back to the old place.
    if (isNew) scrolledTo.set(addressOf(this.place, "/"), values.at);
    await this.list.reload(isNew ? Math.max(0, Number(values.at) || 0) : null);
    this.showPlaces();
  }

  async showPlaces() {
    const isFirst = !this.places.querySelector("a");
    // The first time, the places take a pass over every item, which would hold up the pictures.
    if (isFirst) await Promise.allSettled([...this.list.element.querySelectorAll("img")].map((image) => image.decode()));
    const { way, place } = this, chosen = place[way];
    try {
      const found = await this.latest(this.tick() ? get(this.path, { folder: place.folder }) : Promise.resolve(null));
      if (!found) return;
      const links = [{ name: "All items", count: found.total }, ...found.rows].map((row) =>
        placeLink(row, addressOf({ by: place.by, name: place.name, [way]: row.id }, "/"), row.id === chosen));
      fill(this.places, links, this.job && !found.rows.length && h("p.hint", {}, this.job.words.none));
      if (isFirst) this.places.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
      const own = found.rows.find((row) => row.id === chosen);
      if (chosen) fill(this.title, name(own?.name ?? "Not found"));
      fill(this.meaning, own?.meaning && `${own.meaning} Point at an item for the details.`);
      this.isOutdated = found.outdated;
      this.tick();
    } catch (error) {
      if (error.status !== 0 || isFirst) fill(this.places, h("p.hint", {}, sentence(error.message)));
    }
  }
}
