// The frame of the page: the screens, the server's status, and pictures that are dropped or pasted.
//
// A screen has an `element`; `show(parameters, isNavigation)`, for a new address or when anything
// has changed; and perhaps `tick()`, for each status, and `keys`, which maps keys to what they do.

import { follow, parameters } from "./address.js";
import { change, isChanging, status, watch } from "./api.js";
import { Browse } from "./browse.js";
import { counted, fill, h, sentence } from "./dom.js";
import { Duplicates } from "./duplicates.js";
import { Labels } from "./labels.js";
import { Matches } from "./matches.js";
import { searchFor } from "./uploads.js";
import { complain, JobState, progress } from "./widgets.js";

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const listing = new JobState("gallery", {
  running: "Opening the gallery",
  failed: "The gallery could not be opened",
  advice: "Put that right and try again, or start the server on another gallery.",
});
let screen = null, showing = null;

/** Nothing can be decided while what the screen shows is about to be replaced. */
const isBusy = () => showing !== null || isChanging();
const markBusy = () => main.setAttribute("aria-busy", isBusy());

async function show(isNavigation) {
  const values = parameters(), path = location.pathname;
  for (const link of document.querySelectorAll("header nav a")) {
    link.setAttribute("aria-current", link.pathname === path);
    if (link.pathname === path) document.title = [link.text, status?.name, "gpucomp"].filter(Boolean).join(" · ");
  }
  if (!status) return;
  if (status.items === null) {
    screen = null;
    return void fill(main, listing.element);
  }
  const Screen = { "/duplicates": Duplicates, "/labels": Labels }[path] ?? (values.item || values.upload ? Matches : Browse);
  if (!(screen instanceof Screen)) fill(main, (screen = new Screen()).element);
  const own = (showing = screen.show(values, isNavigation));
  markBusy();
  await own;
  if (showing === own) showing = null;
  markBusy();
}

function showStatus() {
  const { jobs } = status;
  fill(byId("name"), status.name).title = status.path;
  fill(byId("count"), status.items !== null && counted(status.items, "item"));
  const running = Object.values(jobs).find((job) => job.state === "running");
  const waiting = status.isChanging && { step: "the index is being changed" };
  const work = status.moving ?? running ?? waiting;
  const unreadable = status.unreadable > 0 &&
    h("small.warning", { title: "The server's terminal names them" }, `${counted(status.unreadable, "file")} cannot be read`);
  fill(byId("activity"), work ? progress(work, "Working") : unreadable);
  byId("refresh").disabled = jobs.gallery.state === "running";
  if (status.items === null) listing.update();
}

function onStatus(isNews, failure) {
  const stale = status?.items != null && status.jobs.gallery.state === "failed" && status.jobs.gallery.error;
  const problem = failure?.message ?? (stale && `The gallery could not be read: ${stale}`);
  fill(byId("banner"), problem && sentence(problem.replaceAll("`", ""))).hidden = !problem;
  if (failure) return void fill(byId("activity"));
  showStatus();
  if (isNews) show(false);
  else screen?.tick?.();
}

watch(onStatus, markBusy);
follow(() => show(true));

byId("refresh").onclick = () => change("jobs/gallery/start").catch(complain);

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input") || document.querySelector("dialog[open]");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = screen?.keys?.[event.key.length === 1 ? event.key.toUpperCase() : event.key];
  if (!action) return;
  event.preventDefault();
  // A key that is held, or pressed twice, must not decide what has not been seen yet.
  if (/^(Arrow|Esc)/.test(event.key) || !(event.repeat || isBusy())) action();
});
// Nor must a double click.
addEventListener("click", (event) => {
  if (event.target.closest(".actions, .choices, .move") && (event.detail > 1 || isBusy())) event.stopPropagation();
}, { capture: true });

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  byId("drop").hidden = false;
});
byId("drop").ondragleave = () => (byId("drop").hidden = true);
addEventListener("drop", (event) => {
  event.preventDefault();
  byId("drop").hidden = true;
  searchFor(event.dataTransfer.files[0]);
});
addEventListener("paste", (event) => event.target.matches?.("input") || searchFor(event.clipboardData.files[0]));
