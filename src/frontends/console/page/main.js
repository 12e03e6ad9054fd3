// The frame of the page: getting in, the side bar, the address and the keyboard.
import { enter } from "./api.js";
import { fill, link, make, reconcile } from "./dom.js";
import { overview, runList, standing } from "./overview.js";
import { runPage } from "./run.js";
import { allRequests, allRuns, connect, isGoing, store, titleOf, watch } from "./store.js";

const SIDE_RUNS_MAX = 12;
const START_AGAIN = "Run `motte console`, and open the link that it prints.";

const byId = (id) => document.getElementById(id);
const view = byId("view");
let visit = null, page = null, pageKey = null;

/** Covers the page, which must not look alive when it is not. @type {(title: string, text: string) => void} */
function shut(title, text) {
  visit?.abort();
  pageKey = null;
  fill(view);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(byId("shut").querySelector("h1"), title);
  fill(byId("shut").querySelector("p"), text);
  [byId("app").hidden, byId("shut").hidden, document.title] = [true, false, "motte (not connected)"];
}

/** @type {(run: object) => HTMLElement} */
function sideLink(run) {
  const element = link("a", `#/run/${run.id}`);
  element.update = (latest) => {
    if (element.tone !== (element.tone = standing(latest)[1]))
      fill(element, make(`span.dot.${element.tone}`), make("span.name", titleOf(latest)));
    element.ariaCurrent = pageKey === `run ${run.id}` ? "page" : null;
  };
  return element;
}

function updateSide() {
  const waiting = allRequests().length;
  document.title = waiting ? `(${waiting}) motte` : "motte";
  fill(byId("waiting-count"), String(waiting)).hidden = !waiting;
  fill(byId("run-count"), store.runs.size.toLocaleString("en"));
  byId("to-overview").ariaCurrent = pageKey === "overview" ? "page" : null;
  byId("to-runs").ariaCurrent = pageKey === "runs" ? "page" : null;
  reconcile(byId("going"), allRuns().filter(isGoing).slice(0, SIDE_RUNS_MAX), ({ id }) => id, sideLink);
}

/** The addresses are #/, #/runs and #/run/ID/TAB/CHECKPOINT. */
function route() {
  const [, kind, id, tab, more] = location.hash.split("/");
  const key = kind === "run" ? `run ${id}` : kind === "runs" ? kind : "overview";
  if (key !== pageKey) {
    visit?.abort();
    const { signal } = visit = new AbortController();
    page = kind === "run" ? runPage(id, signal) : kind === "runs" ? runList(signal) : overview(signal);
    pageKey = key;
    fill(view, page).focus({ preventScroll: true });
  }
  page.turnTo?.(tab, more);
  scrollTo(0, 0);
  updateSide();
}

function onStoreChange() {
  if (store.state === "shut") shut("This console has ended", START_AGAIN);
  if (store.state === "lost") shut("The console does not answer", store.why || START_AGAIN);
  if (store.state !== "live") return;
  [byId("app").hidden, byId("shut").hidden] = [false, true];
  (pageKey ? updateSide : route)();
}

/** @type {(step: number) => void} */
function moveFocus(step) {
  const items = [...view.querySelectorAll(".item, .long:not(.index)")].filter((item) => item.offsetParent);
  const at = items.findLastIndex((item) => item.contains(document.activeElement));
  items[Math.max(0, Math.min(items.length - 1, at + step))]?.focus();
}

const SHORTCUTS = {
  o: () => location.hash = "#/",
  r: () => location.hash = "#/runs",
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  "/": () => view.querySelector("[type=search]")?.focus(),
  "?": () => byId("keys").showModal(),
};

/** @type {(event: KeyboardEvent) => void} */
function onKey(event) {
  if (event.defaultPrevented || event.ctrlKey || event.altKey || event.metaKey) return;
  if (event.target.matches("[type=search]") && ["ArrowDown", "Enter"].includes(event.key)) moveFocus(1);
  if (event.target.closest("input:not([type=checkbox]), textarea, dialog")) return;
  const tab = /^[1-6]$/.test(event.key) && view.querySelectorAll(".tabs a")[event.key - 1];
  if (!tab && !Object.hasOwn(SHORTCUTS, event.key)) return;
  event.preventDefault();
  tab ? tab.click() : SHORTCUTS[event.key]();
}

function offerNotifications() {
  byId("notify").hidden = globalThis.Notification?.permission !== "default";
  byId("notify").onclick = () => Notification.requestPermission().then(offerNotifications);
}

addEventListener("hashchange", () => {
  if (/^#(secret|ticket)=/.test(location.hash)) location.reload();
  else if (store.state === "live") route();
});
if (await enter()) {
  addEventListener("keydown", onKey);
  byId("show-keys").onclick = SHORTCUTS["?"];
  offerNotifications();
  watch(onStoreChange);
  connect();
} else {
  shut("This page needs the console's link", "Open the whole link that `motte console` printed.");
}
