// Asking the server, and following its status.

import { addressOf } from "./address.js";

const BUSY_MS = 250, IDLE_MS = 1500;
const LOST = "The server is not answering. If it has stopped, start `gpucomp serve` again, and open the address that it prints.";

export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(address, options) {
  let response, answer;
  try {
    response = await fetch(address, options);
    answer = await (response.headers.get("Content-Type") === "application/json" ? response.json() : response.text());
  } catch {
    mark = null; // So that everything is asked for again once the server answers.
    throw new Failure(LOST, 0);
  }
  if (response.ok) return answer;
  const crashed = response.status === 500 && "Something went wrong. The server's terminal has the details.";
  throw new Failure(answer.error ?? (crashed || answer), response.status);
}

export const get = (path, values = {}) => request(addressOf(values, `/api/${path}`));
export const upload = (path, values, body) => request(addressOf(values, `/api/${path}`), { method: "POST", body });
export const post = (path, values = {}) => upload(path, {}, JSON.stringify(values));

/** Gives a function that runs a request, but never settles if a later one was started meanwhile. */
export function latestOnly() {
  let latest;
  return (promise) => {
    latest = promise;
    const unlessOvertaken = (settle) => (value) => latest === promise && settle(value);
    return new Promise((resolve, reject) => promise.then(unlessOvertaken(resolve), unlessOvertaken(reject)));
  };
}

/** The server's last status, or null before the first. */
export let status = null;
let listener, onChange, timer, mark, changes = 0;
const latestPoll = latestOnly();

/** `onStatus(isNews, failure)` hears whether anything that a screen shows may have changed. */
export function watch(onStatus, onChangeBegun) {
  [listener, onChange] = [onStatus, onChangeBegun];
  document.addEventListener("visibilitychange", () => document.hidden || poll());
  poll();
}

export async function poll(force = false) {
  clearTimeout(timer);
  if (force) mark = null;
  let failure = null, isNews = false;
  try {
    status = await latestPoll(get("status"));
    const now = JSON.stringify([status.revision, Object.values(status.jobs).map((job) => job.finished)]);
    [isNews, mark] = [now !== mark, now];
  } catch (error) {
    [failure, mark] = [error, null];
  }
  const isBusy = !failure && (status.moving || Object.values(status.jobs).some((job) => job.state === "running"));
  timer = setTimeout(poll, isBusy && !document.hidden ? BUSY_MS : IDLE_MS);
  listener(isNews, failure);
}

/** Whether a change is on its way, or has been made and the screens have not heard of it yet. */
export const isChanging = () => changes > 0 || mark === null;

/** Make a change, and then bring the page up to date, whether or not it was refused. */
export async function change(path, values) {
  clearTimeout(timer);
  timer = setTimeout(poll, BUSY_MS);
  changes++;
  onChange();
  try {
    return await post(path, values);
  } finally {
    changes--;
    poll(true);
  }
}
