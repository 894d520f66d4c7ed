// Search, before there is a query: the gallery, by folder or by label.

import { addressOf, remember } from "./address.js";
import { get, latestOnly, status } from "./api.js";
import { counted, fill, h, number, sentence } from "./dom.js";
import { List } from "./list.js";
import { scrolledTo, tile } from "./matches.js";
import { chooser } from "./uploads.js";
import { name, progress, state, tabs } from "./widgets.js";

const CELL_WIDTH = 164, CAPTION_HEIGHT = 22;

export class Browse {
  constructor() {
    this.latest = latestOnly();
    this.list = new List("grid", {
      layout: (width) => {
        const columns = Math.max(1, Math.round(width / CELL_WIDTH));
        return { columns, height: Math.round((0.86 * width) / columns) + CAPTION_HEIGHT };
      },
      load: (span) => get("items", { ...this.place, ...span }),
      render: (card) => tile(card, CELL_WIDTH * 0.95, this.place),
      empty: () => state("Nothing is here now", "Its items were moved or relabelled. Choose another place on the left."),
      onRest: (at) => {
        remember({ at });
        scrolledTo.set(addressOf(this.place, "/"), at);
      },
      onTotal: (total) => fill(this.count, counted(total, "item")),
    });
    Object.assign(this, { switcher: h("div"), places: h("nav.places", { "aria-label": "Places" }), title: h("h2"), count: h("small") });
    const hint = h("p.hint", {}, `Click, drop or paste ${status.areImages ? "a picture" : "a file"} to search.`);
    this.element = h(".split", {},
      h("aside", {}, this.switcher, this.places),
      h("section", {}, h(".toolbar", {}, this.title, this.count, hint, chooser()), this.list.element));
  }

  async show({ by, folder, label, at }, isNavigation) {
    const isNew = isNavigation || !this.place;
    if (by !== this.place?.by || !this.place) {
      fill(this.switcher, tabs("Browse by", [["/", !by, "Folders"], ["/?by=label", by, "Labels"]]));
      fill(this.places, progress({}, "Listing"));
    }
    if (!folder && !label) fill(this.title, "All items");
    if (isNew) this.list.forget(); // Their links lead back to the old place.
    this.place = { by, folder, label };
    if (isNew) scrolledTo.set(addressOf(this.place, "/"), at);
    await this.list.reload(isNew ? Math.max(0, Number(at) || 0) : null);
    // The first time, the places take a pass over every item, which would hold up the pictures.
    if (!this.places.querySelector("a")) await Promise.allSettled([...this.element.querySelectorAll("img")].map((image) => image.decode()));
    this.showPlaces();
  }

  async showPlaces() {
    const { by, folder, label } = this.place, chosen = by ? label : folder;
    try {
      const { total, rows } = await this.latest(by ? get("classes") : get("folders", { folder }));
      const links = [{ name: "All items", count: total }, ...rows].map((row) => {
        const href = addressOf({ by, [by ? "label" : "folder"]: row.id }, "/");
        const link = h("a", { href, "aria-current": row.id === chosen, "data-unfolded": row.unfolded?.toString() },
          name(row.name, row.name), h("small", {}, number(row.count)));
        link.style.setProperty("--depth", row.depth ?? 0);
        return link;
      });
      fill(this.places, links);
      if (chosen) fill(this.title, name(rows.find((row) => row.id === chosen)?.name ?? "Not found"));
    } catch (error) {
      fill(this.places, h("p.hint", {}, sentence(error.message)));
    }
  }
}
