// The address holds the view, so that Back, reload and bookmarks work.

let listener = () => {};

export const parameters = () => Object.fromEntries(new URLSearchParams(location.search));

export function addressOf(values, path = location.pathname) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  return path + (String(query) && `?${query}`);
}

/** Show another view. */
export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  listener();
}

/** Note a change that is on the screen already. */
export function remember(values) {
  history.replaceState(null, "", addressOf({ ...parameters(), ...values }));
}

/** The parameters that say which part of the gallery is being browsed. */
export const placeIn = ({ by, folder, label, cluster, issue, name }) => ({ by, folder, label, cluster, issue, name });

export function follow(onChange) {
  listener = onChange;
  addEventListener("popstate", listener);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='/']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });
  remember({ token: null });
  listener();
}
