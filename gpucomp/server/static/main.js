// The frame of the page: the screens, the server's status, and pictures that are dropped or pasted.
//
// A screen has an `element`; `show(parameters, isNavigation)`, for a new address or when anything
// has changed; and perhaps `tick()`, for each status, and `keys`, which maps keys to what they do.

import { follow, parameters } from "./address.js";
import { change, isChanging, status, watch } from "./api.js";
import { Browse } from "./browse.js";
import { counted, fill, h, sentence } from "./dom.js";
import { Duplicates } from "./duplicates.js";
import { forgetKeys, listen, resume } from "./keyboard.js";
import { Labels } from "./labels.js";
import { Matches } from "./matches.js";
import { undo } from "./undo.js";
import { Unlabelled } from "./unlabelled.js";
import { searchFor } from "./uploads.js";
import { complain, JobState, progress, toast } from "./widgets.js";

const SCREENS = { "/duplicates": Duplicates, "/labels": Labels, "/unlabelled": Unlabelled };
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
function markBusy() {
  main.setAttribute("aria-busy", isBusy());
  resume();
}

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
  const Screen = SCREENS[path] ?? (values.item || values.upload ? Matches : Browse);
  if (!(screen instanceof Screen)) {
    fill(main, (screen = new Screen()).element);
    screen.keys = { U: undo, ...screen.keys };
    forgetKeys();
  }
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
  const work = status.moving ?? (running === jobs.suggestions ? { step: "learning" } : running) ?? waiting;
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
  if (failure) {
    forgetKeys();
    return void fill(byId("activity"));
  }
  showStatus();
  if (isNews) show(false);
  else screen?.tick?.();
}

listen(() => screen, isBusy);
watch(onStatus, markBusy);
follow(() => show(true));

byId("refresh").onclick = async () => {
  await change("jobs/gallery/start").catch(complain);
  if (status.isIndex) toast(["This is an index, so only its own files are read again. New files appear when you run ", h("bdi.path", {}, `gpucomp index add ${status.name} FOLDER`), "."]);
};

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
