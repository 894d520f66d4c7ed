// Pictures from the user's computer. The server keeps none, so each search sends its picture again.
//
// The address has only a key. The tab holds the file, and for a reload, a reduced copy of it.

import { addressOf, go, parameters, placeIn } from "./address.js";
import { Failure, status, upload } from "./api.js";
import { bytes, h } from "./dom.js";
import { button } from "./widgets.js";

const files = new Map();

export function searchFor(file) {
  if (!file) return;
  const key = Date.now().toString(36);
  files.set(key, file);
  go(addressOf({ ...placeIn(parameters()), upload: key }, "/"));
}

export function chooser(kind = "primary") {
  const input = h("input", { type: "file", hidden: "" });
  input.onchange = () => {
    searchFor(input.files[0]);
    input.value = ""; // Or choosing the same file again would be no change.
  };
  return h("span", {}, input, button(status.areImages ? "Choose a picture…" : "Choose a file…", () => input.click(), { kind }));
}

export async function searchUpload(key, asked) {
  const file = files.get(key) ?? recalled(key);
  if (!file) throw new Failure("Uploads are not kept. Drop, paste or choose it again.");
  if (file.size > status.uploadLimit) {
    throw new Failure(`${file.name} has ${bytes(file.size)}, and the limit is ${bytes(status.uploadLimit)}. Save a smaller copy.`);
  }
  const data = await file.arrayBuffer().catch(() => {
    throw new Failure(`${file.name} cannot be read. Drop, paste or choose a single file.`);
  });
  const found = await upload("search", { ...asked, name: file.name }, data);
  if (found.query.picture && !(key in sessionStorage)) memorise(key, found.query);
  return found;
}

function memorise(key, query) {
  try {
    sessionStorage.setItem(key, JSON.stringify(query));
  } catch {
    const [oldest] = Object.keys(sessionStorage).sort(); // It is full.
    if (!oldest) return;
    sessionStorage.removeItem(oldest);
    memorise(key, query);
  }
}

function recalled(key) {
  const query = JSON.parse(sessionStorage.getItem(key));
  return query && new File([Uint8Array.from(atob(query.picture.split(",")[1]), (byte) => byte.charCodeAt())], query.name);
}
