// A keeper and its copy, large and aligned: side by side, flipped in one frame, or with their differences.

import { bytes, fill, h, number } from "./dom.js";
import { badge, fitted, name, picture, pictureAddress } from "./widgets.js";

const SIDE = 800, ZOOM = 4;
export const STATES = {
  keep: "Keep", identical: "Identical", same: "Same", stays: "Stays", edited: "Edited", distinct: "Not a duplicate", moved: "Moved aside", gone: "Gone", changed: "Changed",
};

export class Pair {
  element = h(".pair");
  label = h("p.hint.showing");

  /** `transform` maps the copy onto the keeper, between coordinates from 0 to 1. */
  show({ keeper, copy, transform }, view) {
    const key = JSON.stringify([keeper, copy, view]), canAlign = transform && !keeper.gone && !copy.gone;
    if (key === this.key) return;
    Object.assign(this, { key, canAlign, view: canAlign ? view : "side" });
    const problem = keeper.gone ? "The keeper is gone. Keep another"
      : copy.state === "changed" ? "A file was edited. Search again" : !copy.gone && keeper.text == null && "These two could not be aligned";
    fill(this.label, canAlign ? "Aligned. Click to magnify" : problem && h("span.warning", {}, problem));
    this.stage = h(".stage", { onclick: (event) => this.zoom(event), onpointermove: (event) => this.pan(event) });
    if (!canAlign) {
      fill(this.stage, picture(keeper, SIDE), picture(copy, SIDE));
    } else if (view === "differences") {
      const differences = picture({ picture: `/differences/${copy.id}?keeper=${keeper.id}&versions=${keeper.version}${copy.version}` });
      fill(this.stage, differences);
      fill(this.label, "Red marks what differs");
    } else {
      fill(this.stage, aligned(keeper, copy, transform));
      if (view === "flip") this.flip(false);
    }
    fill(this.element, this.stage, h(".details", {}, details(keeper, copy), details(copy, keeper)));
  }

  flip(showsKeeper = this.stage.dataset.shows !== "keeper") {
    this.stage.dataset.shows = showsKeeper ? "keeper" : "copy";
    fill(this.label, "This is ", h("b", {}, `the ${this.stage.dataset.shows}`), ". Press F to flip");
  }

  zoom(event) {
    const isZoomed = this.stage.classList.toggle("zoomed");
    this.stage.style.setProperty("--zoom", isZoomed ? ZOOM : 1);
    for (const image of this.stage.querySelectorAll("img[src^='/pictures/']")) {
      const { pathname, searchParams } = new URL(image.src);
      image.src = pictureAddress({ id: pathname.split("/").pop(), version: searchParams.get("version") }, Infinity);
    }
    this.pan(event);
  }

  /** Both pictures show the place that the pointer is at in either. */
  pan(event) {
    const frame = event.target.closest(".frame")?.getBoundingClientRect();
    if (!frame) return;
    const [x, y] = [(event.x - frame.x) / frame.width, (event.y - frame.y) / frame.height];
    this.stage.style.setProperty("--at", `${100 * x}% ${100 * y}%`);
  }
}

/**
 * A frame for each of the two, in which they have the same place, scale and turn, and nothing is
 * cut off. The browser does the warping, so that each picture keeps its own detail.
 */
function aligned(keeper, copy, transform) {
  const corners = [[0, 0], [1, 0], [1, 1], [0, 1]].map(([x, y]) => transform.map(([a, b, c]) => a * x + b * y + c));
  const [[left, width], [top, height]] = [0, 1].map((axis) => {
    const places = [0, 1, ...corners.map((corner) => corner[axis] / corner[2])];
    return [Math.min(...places), Math.max(...places) - Math.min(...places)];
  });
  const inFrame = ([across, down, depth]) =>
    [across.map((value, at) => (value - left * depth[at]) / width), down.map((value, at) => (value - top * depth[at]) / height), depth];
  const frames = [warped(keeper, inFrame([[1, 0, 0], [0, 1, 0], [0, 0, 1]])), warped(copy, inFrame(transform))];
  const image = frames[0].querySelector("img");
  image.addEventListener("load", () => {
    for (const frame of frames) frame.style.setProperty("--ratio", (width * image.naturalWidth) / (height * image.naturalHeight));
  });
  return frames;
}

function warped(card, [[a, b, c], [d, e, f], [g, i, j]]) {
  const fit = fitted(pictureAddress(card, SIDE)), image = fit.firstChild;
  fit.classList.add("warped");
  new ResizeObserver(([{ contentRect: { width, height } }]) => {
    const columns = [[a, (d * height) / width, 0, g / width], [(b * width) / height, e, 0, i / height], [0, 0, 1, 0], [c * width, f * height, 0, j]];
    image.style.transform = `matrix3d(${columns})`;
  }).observe(fit);
  return h(".frame", {}, fit);
}

function details(own, other) {
  const date = (when) => new Date(when).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const fact = (term, text) => text && [h("dt", {}, term), h("dd", {}, text)];
  const amount = (text, isMore) => h(isMore ? "b" : "span", {}, text);
  const pixels = amount(`${number(own.width)} × ${number(own.height)}`, own.width * own.height > other.width * other.height);
  const taken = Date.parse(own.taken.replace(/^(\d+):(\d+):(\d+) /, "$1-$2-$3T"));
  return h("div", {},
    h("h3", {}, badge(own.state, STATES[own.state]), name(own.name, own.path)),
    h("dl", {},
      fact("Folder", name(own.where, own.path)),
      fact("Size", [own.width > 0 && [pixels, " · "], amount(bytes(own.bytes), own.bytes > other.bytes)]),
      fact("Modified", own.modified === null ? "The file is gone" : date(1000 * own.modified)),
      fact("Taken", taken && date(taken)),
      fact(own.state === "stays" ? "Why it stays" : "Change", own.state === "identical" ? "none: the same bytes" : own.edit)));
}
