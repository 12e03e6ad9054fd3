// The runs, kept up to date by the call `runs` (run_feed.c).
//
// A browser allows a site only six connections. So one tab makes that call and passes on the news, and when it
// closes another takes its place. That tab also shows the notifications, so that each appears once.
import { follow, Shut } from "./api.js";
import { visible } from "./dom.js";

const RETRY_MS = 1000, RETRY_MS_MAX = 30000;

/** `state` is "loading", "live", "lost" while it tries again, or "shut" for good. */
export const store = Object.assign(new EventTarget(), { runs: new Map(), state: "loading", why: "" });

const tabs = new BroadcastChannel("runs");
const notices = new Map();
let sorted = null, isLeader = false;

/** The latest first. @type {() => object[]} */
export const allRuns = () =>
  sorted ??= [...store.runs.values()].sort((left, right) => left.started < right.started ? 1 : -1);

/** @type {(run: object) => boolean} */
export const isGoing = (run) => "requests" in run;

/** Each has its `run` too. @type {() => object[]} */
export const allRequests = () =>
  allRuns().filter(isGoing).flatMap((run) => run.requests.map((request) => ({ ...request, run })));

/** @type {(run: object) => string} */
export const titleOf = (run) => run.box || run.command || run.id;

/** Calls `listener` now, and after each change until `signal` aborts.
 * @type {(listener: () => void, signal?: AbortSignal) => void} */
export function watch(listener, signal) {
  store.addEventListener("change", listener, { signal });
  listener();
}

/** @type {(news: {state: string, why?: string, isAll?: boolean, runs?: object[], gone?: string[]}) => void} */
function take({ state, why = "", isAll, runs = [], gone = [] }) {
  if (isAll) store.runs.clear();
  for (const run of runs) store.runs.set(run.id, run);
  for (const id of gone) store.runs.delete(id);
  sorted = null;
  Object.assign(store, { state, why }).dispatchEvent(new Event("change"));
}

/** @type {(news: object) => void} */
function share(news) {
  take(news);
  tabs.postMessage(news);
}

/** It may be shown on a locked screen, so it has no query and no body.
 * @type {(request: object) => Notification|null} */
function notify(request) {
  if (globalThis.Notification?.permission !== "granted") return null;
  const notice = new Notification(`${visible(titleOf(request.run)).slice(0, 40)} is waiting for you`,
    { body: visible(request.action.split("?")[0]).slice(0, 160), tag: request.id });
  notice.onclick = () => {
    window.focus();
    location.hash = "#/";
  };
  return notice;
}

/** @type {(isQuiet: boolean) => void} */
function updateNotices(isQuiet) {
  const waiting = new Map(allRequests().map((request) => [request.id, request]));
  for (const [id, notice] of notices) if (!waiting.has(id) && notices.delete(id)) notice?.close();
  for (const [id, request] of waiting) if (!notices.has(id)) notices.set(id, isQuiet ? null : notify(request));
}

/** Returns why the news has ended. @type {() => Promise<{error: Error, wasLive: boolean}>} */
async function passOnNews() {
  let wasLive = false;
  const error = await follow("runs", {}, (news) => {
    const isFirst = store.state === "loading";
    for (const request of news.runs.flatMap((run) => run.requests ?? []))
      request.deadline = Date.now() + 1000 * request.expires_s;
    share({ ...news, isAll: !wasLive, state: "live" });
    updateNotices(isFirst);
    wasLive = true;
  }).then(() => new Error(""), (failure) => failure);
  return { error, wasLive };
}

/** It holds the lock while the tab is open. A browser cuts all connections when a network comes or goes, so the first
 * try after that is made at once, and unseen. @type {() => Promise<never>} */
async function lead() {
  isLeader = true;
  updateNotices(true);
  for (let pause = RETRY_MS; store.state !== "shut";) {
    const { error, wasLive } = await passOnNews(), isCut = error instanceof TypeError;
    pause = wasLive ? RETRY_MS : Math.min(2 * pause, RETRY_MS_MAX);
    if (wasLive && isCut) continue;
    share({ state: error instanceof Shut ? "shut" : "lost", why: isCut ? "" : error.message, isAll: true });
    updateNotices(true);
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
  return new Promise(() => {});
}

/** @type {() => void} */
export function connect() {
  tabs.onmessage = ({ data }) => {
    if (data !== "hello") take(data);
    else if (isLeader) tabs.postMessage({ state: store.state, why: store.why, isAll: true, runs: allRuns() });
  };
  tabs.postMessage("hello");
  navigator.locks.request("runs", lead);
}
