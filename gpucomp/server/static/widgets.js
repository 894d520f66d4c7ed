// The pieces that the screens share.

import { addressOf, go, parameters } from "./address.js";
import { change, status } from "./api.js";
import { fill, h, number, sentence } from "./dom.js";
import { forgetKeys } from "./keyboard.js";

const TOAST_MS = 9000, RETRY_MS = 1500, TYPING_MS = 150;
const KEPT_END = 9; // Letters: a number and an extension.
const SVG = "http://www.w3.org/2000/svg";

/**
 * An item, as large as fits in its frame. `layers` lie exactly over the picture.
 * Its `side` is in the screen's pixels, and is rounded up so that the browser can reuse pictures.
 */
export function picture(card, side, ...layers) {
  if (card.text != null) return h(".frame", {}, h("p.excerpt", { dir: "auto" }, card.text));
  if (card.gone) return h(".frame", {}, h("p.missing", {}, "File is gone"));
  return h(".frame", {}, fitted(card.picture ?? pictureAddress(card, side), card.isLazy, layers));
}

/** A picture that the server refuses says so. One that did not arrive is asked for until it does. */
export function fitted(src, isLazy, layers) {
  const image = h("img", { loading: Boolean(isLazy) && "lazy", src, alt: "", draggable: "false" });
  const fit = h(".fit", {}, image, layers);
  image.onload = () => {
    fit.style.setProperty("--own-ratio", image.naturalWidth / image.naturalHeight);
    fit.classList.add("loaded");
  };
  image.onerror = async () => {
    if (!fit.isConnected) return;
    const answer = await fetch(image.src).catch(() => null);
    if (answer?.status === 404) fit.replaceWith(h("p.missing", {}, "Cannot be read"));
    else setTimeout(() => fit.isConnected && (image.src += ""), RETRY_MS);
  };
  return fit;
}

/** The address has the file's version, since a page never asks twice for one address. */
export function pictureAddress({ id, version = "" }, side) {
  return `/pictures/${id}?side=${[160, 320, 640, 1600].find((s) => s >= side * devicePixelRatio) ?? 4000}&version=${version}`;
}

/** A polygon whose corners run from 0 to 1 across a picture. */
export function outline(corners) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "outline");
  svg.setAttribute("viewBox", "0 0 1 1");
  svg.setAttribute("preserveAspectRatio", "none");
  for (const part of ["edge", "line"]) {
    const polygon = svg.appendChild(document.createElementNS(SVG, "polygon"));
    polygon.setAttribute("class", part);
    polygon.setAttribute("points", corners.join(" "));
  }
  return svg;
}

export const badge = (kind, text) => h(`span.badge.${kind}`, {}, text);

/** A name that is too long for its place loses its middle. Right-to-left text cannot be cut in two. */
export function name(text, title) {
  const letters = [...new Intl.Segmenter().segment(text)].map(({ segment }) => segment);
  if (letters.length < 2 * KEPT_END || /[\u0590-\u08ff]/.test(text)) return h("span.name", { title }, h("bdi", {}, text));
  const parts = [letters.slice(0, -KEPT_END), letters.slice(-KEPT_END)].map((part) => h("span", {}, part.join("")));
  return h("span.name", { title }, h("bdi.parts", { "aria-label": text }, parts));
}

/** The box for the address's `name`. It must stay in the page, or it would lose what is being typed. */
export function nameFilter() {
  const input = h("input.filter", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name" });
  let timer;
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => input.isConnected && go(addressOf({ ...parameters(), name: input.value, at: null, row: null }), { replace: true }), TYPING_MS);
  };
  input.addEventListener("keydown", (event) => event.key === "Enter" && input.blur());
  input.show = (text = "") => document.activeElement === input || (input.value = text);
  return input;
}

export function button(text, onclick, { key, kind, ...attributes } = {}) {
  const hint = key && h("kbd", { "aria-hidden": "true" }, key.replace("Escape", "Esc"));
  return h(kind ? `button.${kind}` : "button", { onclick, "aria-keyshortcuts": key, ...attributes }, text, hint);
}

/** A row of links, of which one is current. Each choice is `[address, isCurrent, text, count]`. */
export function tabs(label, choices) {
  const link = ([href, isCurrent, text, count]) =>
    h("a", { href, "aria-current": isCurrent && "true" }, text, count != null && h("small", {}, count.toLocaleString("en")));
  return h("nav.tabs", { "aria-label": label }, choices.map(link));
}

/** A row of the list on the left: a folder, a class, a cluster or an issue. */
export function placeLink(row, href, isCurrent) {
  const link = h("a", { href, "aria-current": isCurrent, "data-unfolded": row.unfolded?.toString() },
    name(row.name, row.name), h("small", {}, number(row.count)));
  link.style.setProperty("--depth", row.depth ?? 0);
  return link;
}

/** What stands in for a screen's content: why there is none, and what to do. */
export const state = (title, advice, ...more) => h(".state", {}, h("h2", {}, title), advice && h("p", {}, advice), more);
export const failed = (title, error, ...more) => state(title, sentence(error.message ?? error), more);

export function progress({ step, share }, fallback = "") {
  const words = `${step ? step[0].toUpperCase() + step.slice(1) : fallback} ${share == null ? "" : `${Math.floor(100 * share)}%`}`;
  const bar = h("span.bar", { role: "progressbar", "aria-valuenow": share == null ? null : Math.floor(100 * share) });
  bar.style.setProperty("--share", share ?? 0);
  bar.style.setProperty("--phase", `${-performance.now()}ms`); // So that a new bar goes on where the last one was.
  return h(".progress", {}, bar, h("span", {}, words));
}

/** Stands in for a screen until a job has given its result. It starts the job if nobody has. */
export class JobState {
  constructor(job, words) {
    Object.assign(this, { job, words, element: h(".filling"), meter: h("div"), notice: h(".banner.note", { hidden: "" }) });
  }

  start = () => change(`jobs/${this.job}/start`).catch(complain);

  /** Whether there is a result to show. */
  update() {
    const job = status.jobs[this.job], { words } = this;
    if (job.state === "idle" && !this.wasStarted) this.start();
    this.wasStarted = job.state === "idle"; // It is idle again if the server has been restarted.
    const reading = status.jobs.gallery.state === "running" && !job.step && this.job !== "duplicates";
    fill(this.meter, progress(reading ? status.jobs.gallery : job, "Working"));
    if (this.shown !== job.state) fill(this.element, this.content(job, words));
    this.shown = job.state;
    return job.finished > 0;
  }

  /** Above a result that `isShown`, say if it is out of date, or if the last try to renew it failed. */
  warn(isShown, isOutdated) {
    const job = status.jobs[this.job], problem = job.state === "failed" ? sentence(job.error) : isOutdated && this.words.outdated;
    const text = isShown && job.state !== "running" && problem;
    if (text !== this.noticed) fill(this.notice, text, button(this.words.again, this.start)).hidden = !text;
    this.noticed = text;
  }

  content(job, words) {
    const again = (text) => button(text, this.start, { kind: "primary" });
    if (job.state === "failed") return failed(words.failed, job.error, words.advice && h("p", {}, words.advice), again("Try again"));
    if (job.state === "stopped") return state("Stopped", "Nothing was changed.", again("Start again"));
    const stop = this.job !== "gallery" && button("Stop", () => change(`jobs/${this.job}/stop`).catch(complain));
    return state(words.running, words.meanwhile, this.meter, stop);
  }
}

/** A passing message. It replaces the last one, and a complaint stays until it is closed. */
export function toast(message, { action, isComplaint = false } = {}) {
  const close = button("×", () => element.remove(), { kind: "quiet", "aria-label": "Close" });
  const element = h(isComplaint ? ".toast.complaint" : ".toast", {}, h("p", {}, message), action, close);
  if (action) action.addEventListener("click", () => element.remove()); // Or a double click would act twice.
  fill(document.getElementById("toasts"), element);
  if (!isComplaint) setTimeout(() => element.remove(), TOAST_MS);
}

export function complain(error) {
  forgetKeys();
  toast(sentence(error.message), { isComplaint: true });
}

/**
 * Ask a question. `choices` maps answers to their buttons' text, the default first,
 * unless it `isRisky`: then Enter cancels. Gives "" for Cancel.
 */
export function ask(title, explanation, choices, isRisky = false) {
  return new Promise((resolve) => {
    const buttons = [...Object.entries(choices), ["", "Cancel"]].map(([answer, text], place) =>
      button(text, () => dialog.close(answer), { kind: place ? null : "primary", autofocus: isRisky && !answer }));
    const dialog = h("dialog", {}, h("h2", {}, title), explanation.map((text) => h("p", {}, text)), h("footer", {}, buttons));
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
    document.body.appendChild(dialog).showModal();
  });
}
