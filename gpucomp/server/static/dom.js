// Building elements. Strings only ever become text nodes, so no name can become markup.

/** `h("a.tile", {href}, "text", child)`. Attributes and children that are false or null are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

/** Replace what an element holds. A link that had the focus hands it to the link that replaces it. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.href;
  element.replaceChildren(...children.flat(2).filter((child) => child || child === 0));
  if (focused) [...element.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
  return element;
}

/** Fill an element unless it holds just this already. Filling it would lose its scroll position. */
export const display = (element, child) => element.firstChild === child || fill(element, child);

export const percent = (share) => `${Math.min(99, Math.round(100 * share))}%`;
export const number = (value) => value.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, size)) / 3));
  const value = size / 1000 ** power;
  return `${value.toFixed(power && value < 10 ? 1 : 0)} ${["bytes", "kB", "MB", "GB", "TB"][power]}`;
}

/** One of the server's messages as a sentence. One that starts with a name keeps its case. */
export function sentence(message) {
  const text = /^[a-z]+ /.test(message) ? message[0].toUpperCase() + message.slice(1) : message;
  return /[.!?]$/.test(text) ? text : `${text}.`;
}
