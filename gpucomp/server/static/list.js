// A list or a grid of any length. Only the rows that are seen are asked for, and are in the page.

import { fill, h } from "./dom.js";
import { failed } from "./widgets.js";

export const CELL_WIDTH = 164;
const CAPTION_HEIGHT = 22;
const PAGE = 60;
const PAGES_KEPT = 12;
const MOST_HEIGHT = 8e6; // Browsers cannot lay out much more, so a longer list scrolls faster.
const SLIVER = 0.25; // Of a row's height.
const SETTLE_MS = 70; // Rows that the scroll bar is only dragged past are never asked for.

/** The `layout` of a grid of pictures with a line below each. */
export function gridLayout(width) {
  const columns = Math.max(1, Math.round(width / CELL_WIDTH));
  return { columns, height: Math.round((0.86 * width) / columns) + CAPTION_HEIGHT };
}

export class List {
  /**
   * @param layout  Gives `{columns, height}` of the cells for a width.
   * @param load    Gives `{total, rows}` for `{start, count}`.
   * @param render  Gives a row's element.
   * @param empty   Gives what is shown if there are no rows.
   * @param onRest  Hears of the first row that is seen, once scrolling has stopped.
   * @param onDraw  Hears that other rows may be seen.
   */
  constructor(className, options) {
    Object.assign(this, { onRest() {}, onTotal() {}, onDraw() {} }, options);
    this.cells = h(".cells");
    this.track = h(".track", {}, this.cells);
    this.notice = h(".filling", { hidden: "" });
    this.element = h(`.list.${className}`, { tabindex: -1, onscroll: () => this.scrolled() }, this.notice, this.track);
    Object.assign(this, { total: 0, pages: new Map(), drawn: new Map(), generation: 0, first: 0, last: 0, wanted: null });
    new ResizeObserver(() => this.resized()).observe(this.element);
  }

  /** Ask for the rows again, and scroll to the row `at` if that is given. The old ones stay meanwhile. */
  async reload(at = null) {
    at = this.wanted = at ?? this.wanted; // A reload that overtakes this one must scroll there too.
    const generation = ++this.generation, start = at ?? this.first;
    const span = at === null ? [start, Math.max(start, this.last - 1)] : [start];
    const numbers = [...new Set(span.map((row) => Math.floor(row / PAGE)))];
    this.isReloading = true;
    try {
      const answers = await Promise.all(numbers.map((page) => this.load({ start: page * PAGE, count: PAGE })));
      if (generation !== this.generation) return;
      this.pages = new Map(answers.map((answer, place) => [numbers[place], answer.rows]));
      this.show(answers[0].total, !answers[0].total && this.empty());
      if (at !== null) this.scrollTo(at);
    } catch (error) {
      if (generation !== this.generation) return;
      if (error.status === 0 && this.total) return; // The rows keep their place until the server answers.
      this.show(0, failed("This could not be listed", error));
    }
    Object.assign(this, { isReloading: false, wanted: null });
    this.draw();
    this.fetch();
  }

  show(total, notice) {
    this.total = total;
    fill(this.notice, notice).hidden = !notice;
    this.measure();
    this.onTotal(total);
  }

  row = (index) => this.pages.get(Math.floor(index / PAGE))?.[index % PAGE];

  /** A row, once it has come. */
  async rowAt(index) {
    const { generation } = this, page = Math.floor(index / PAGE);
    if (this.row(index)) return this.row(index);
    const { rows } = await this.load({ start: page * PAGE, count: PAGE }).catch(() => ({ rows: [] }));
    if (generation === this.generation && rows.length) this.pages.set(page, rows);
    this.draw();
    return rows[index % PAGE];
  }

  /** The first row that is seen whole, and the one after the last. A sliver may be missing. */
  get seen() {
    const { columns, height, view, total } = this, offset = this.element.scrollTop * this.speed;
    const [start, end] = [Math.ceil(offset / height - SLIVER), Math.floor((offset + view) / height + SLIVER)];
    return [start, Math.max(start + 1, end)].map((line) => Math.min(total, Math.max(0, line) * columns));
  }

  /** The keys that page through the list. `step(by)` moves by a number of rows. */
  pagingKeys(step = (by) => this.scrollTo(Math.max(0, Math.min(this.total, this.seen[0] + by)))) {
    const page = () => Math.max(1, Math.floor(this.view / this.height)) * this.columns;
    return { PageDown: () => step(page()), PageUp: () => step(-page()), Home: () => step(-this.total), End: () => step(this.total) };
  }

  measure() {
    const { columns, height } = this.layout(this.track.clientWidth);
    const whole = Math.ceil(this.total / columns) * height, view = this.element.clientHeight;
    const speed = whole > MOST_HEIGHT ? (whole - view) / (MOST_HEIGHT - view) : 1;
    Object.assign(this, { columns, height, view, speed });
    this.track.style.height = `${Math.min(whole, MOST_HEIGHT)}px`;
    this.cells.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
    this.cells.style.gridAutoRows = `${height}px`;
  }

  resized() {
    const { first, columns, height } = this;
    this.measure();
    if (columns && (columns !== this.columns || height !== this.height)) this.scrollTo(first);
    this.draw();
    this.fetch();
  }

  scrollTo(index) {
    this.element.scrollTop = Math.ceil((Math.floor(index / this.columns) * this.height) / this.speed);
  }

  /** Scroll as little as shows the whole of a row. */
  reveal(index) {
    const top = Math.floor(index / this.columns) * this.height, now = this.element.scrollTop * this.speed;
    this.element.scrollTop = Math.min(top, Math.max(now, top + this.height - this.view)) / this.speed;
    this.draw();
  }

  scrolled() {
    this.draw();
    clearTimeout(this.timer);
    const isNear = this.row(this.first) || this.row(this.last - 1);
    if (isNear) this.fetch();
    this.timer = setTimeout(() => {
      this.fetch();
      if (this.element.isConnected && this.view && !this.isReloading) this.onRest(this.first);
    }, SETTLE_MS);
  }

  fetch() {
    const { generation, pages } = this;
    for (let page = Math.floor(this.first / PAGE); page * PAGE < this.last && !this.isReloading; page++) {
      if (pages.has(page)) continue;
      pages.set(page, []);
      if (pages.size > PAGES_KEPT) pages.delete([...pages.keys()].sort((a, b) => Math.abs(b - page) - Math.abs(a - page))[0]);
      this.load({ start: page * PAGE, count: PAGE }).then(
        ({ rows }) => generation === this.generation && pages.set(page, rows) && this.draw(),
        () => pages.delete(page), // The next scroll asks again.
      );
    }
  }

  /** A cell whose row is unchanged is left alone, and keeps its pictures and the focus. */
  draw() {
    if (!this.columns) return;
    const { columns, height, drawn } = this, top = this.element.scrollTop, offset = top * this.speed;
    const line = Math.max(0, Math.floor(offset / height));
    this.first = Math.min(line * columns, this.total);
    this.last = Math.min(this.total, (Math.ceil((offset + this.view) / height) + 1) * columns);
    this.cells.style.transform = `translateY(${top - offset + line * height}px)`;
    for (const [index, cell] of drawn) {
      if (index >= this.first && index < this.last && cell.text === JSON.stringify(this.row(index))) continue;
      if (cell.element.contains(document.activeElement)) this.element.focus({ preventScroll: true });
      cell.element.remove();
      for (const image of cell.element.querySelectorAll("img:not(.loaded > *)")) image.src = ""; // Ends its request.
      drawn.delete(index);
    }
    for (let index = this.last - 1, next = null; index >= this.first; next = drawn.get(index--).element) {
      if (drawn.has(index)) continue;
      const row = this.row(index), element = row ? this.render(row, index) : h(".waiting");
      drawn.set(index, { text: JSON.stringify(row), element: this.cells.insertBefore(element, next) });
    }
    this.mark();
    this.onDraw();
  }

  /** Draw every cell anew next time, even if its row is unchanged. */
  forget() {
    for (const cell of this.drawn.values()) cell.text = "";
  }

  /** Make the row at `index` the current one. */
  mark(index = this.current) {
    this.current = index;
    for (const [at, { element }] of this.drawn) element.setAttribute("aria-current", at === index);
  }
}
