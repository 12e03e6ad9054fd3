// The two views of all runs: what needs the person now, and the whole list.
import { ago, chip, choice, counted, empty, field, fill, link, LongList, make, reconcile, set } from "./dom.js";
import { requestList } from "./requests.js";
import { allRequests, allRuns, isGoing, titleOf, watch } from "./store.js";

const SHOWN_MAX = { running: 50, pending: 8, earlier: 5 };

/** @type {(run: object) => string} */
export const folderOf = (run) => run.workspace.split("/").pop() || "/";

/** The words and the colour for how a run stands. @type {(run: object) => [string, string]} */
export function standing(run) {
  if (run.requests?.length) return ["waiting", "warn"];
  if (run.screen > 0) return [run.screen === 2 ? "taken over" : "screen paused", "warn"];
  if (run.state !== "ended") return [run.state, { running: "good", interrupted: "bad" }[run.state] ?? "plain"];
  if (run.limit) return [`${run.limit.replace("_", " ")} limit`, "bad"];
  return run.status ? [`exit ${run.status}`, "bad"] : ["done", "plain"];
}

/** @type {(run: object) => Node|false} */
const changes = (run) => run.pending > 0 ? chip(counted(run.pending, "change"), "info")
  : run.checkpoint > 0 && chip("has changes", "info");

/** @type {(run: object) => string} */
const addressOf = (run) => `#/run/${run.id}${run.pending ? "/changes" : "screen" in run ? "/screen" : ""}`;

/** @type {(run: object) => HTMLElement} */
function runRow(run) {
  const row = link("a.run.item", "");
  row.update = (latest) => {
    const [words, tone] = standing(latest);
    if (row.run === latest) return;
    fill(set(row, { run: latest, href: addressOf(latest) }), make(`span.dot.${tone}`),
      make("span.what", make("span.name", titleOf(latest)),
        make("span.soft", make("bdi", folderOf(latest)), " \u00b7 ", ago(latest.ended ?? latest.started))),
      tone !== "warn" && changes(latest), !["done", "running"].includes(words) && chip(words, tone));
  };
  row.update(run);
  return row;
}

/** @type {(title: string, nothing: string, kind: string) => HTMLElement} */
function panel(title, nothing, kind) {
  const count = make("span.count"), rows = make("div"), note = make("p.soft.note");
  const element = make("section", make("h2", title, kind !== "earlier" && count), make("div.card", rows, note));
  element.show = (runs) => {
    const more = runs.length - SHOWN_MAX[kind];
    reconcile(rows, runs.slice(0, SHOWN_MAX[kind]), ({ id }) => id, runRow);
    fill(count, runs.length.toLocaleString("en"));
    if (note.more === more) return;
    fill(note, runs.length ? link("a", "#/runs", `${more.toLocaleString("en")} more`) : nothing);
    set(note, { more, hidden: runs.length > 0 && more <= 0 });
  };
  return element;
}

/** @type {(signal: AbortSignal) => HTMLElement} */
export function overview(signal) {
  const requests = requestList(signal), count = make("span.count");
  const calm = empty("Nothing is waiting for you", "A request appears here when a box needs your approval.");
  const running = panel("Running", "No box is running.", "running");
  const pending = panel("To review", "No run has pending changes.", "pending");
  const earlier = panel("Earlier", "No other run has ended.", "earlier");
  watch(() => {
    const waiting = allRequests(), runs = allRuns();
    requests.show(waiting);
    fill(count, String(waiting.length)).classList.toggle("urgent", calm.hidden = waiting.length > 0);
    running.show(runs.filter(isGoing));
    pending.show(runs.filter((run) => run.pending));
    earlier.show(runs.filter((run) => !isGoing(run) && !run.pending));
  }, signal);
  return make("div.page", make("h1", "Overview"), make("div.overview",
    make("section", make("h2", "Waiting for you", count), calm, requests),
    make("div.stack", running, pending, earlier)));
}

const FILTERS = {
  all: () => true, running: isGoing, pending: (run) => run.pending > 0, failed: (run) => standing(run)[1] === "bad",
};

/** @type {(signal: AbortSignal) => HTMLElement} */
export function runList(signal) {
  const search = field("Search by command, folder or id", "search"), count = make("span.soft");
  const list = new LongList({
    label: "Runs", open: (run) => location.hash = addressOf(run),
    draw: (run) => make("div.run", make(`span.dot.${standing(run)[1]}`), make("span.name", titleOf(run)),
      make("span.soft.wide", folderOf(run)), make("code.soft.wide", run.id), make("span.wide", changes(run)),
      make("span", chip(...standing(run))), make("span.soft.end", ago(run.started))),
  });
  let filter = FILTERS.all;
  const show = (isNew) => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (run) => run.text ??= `${run.id} ${run.box} ${run.command} ${run.workspace}`.toLowerCase();
    list.show(allRuns().filter((run) => filter(run) && words.every((word) => text(run).includes(word))), isNew);
    fill(count, counted(list.items.length, "run"));
  };
  search.oninput = () => show(true);
  watch(() => show(false), signal);
  list.element.classList.add("card", "runs");
  return make("div.page.fills", make("h1", "All runs"), make("div.tools", search,
    choice("Show", { all: "All", running: "Running", pending: "To review", failed: "Failed" }, (value) => {
      filter = FILTERS[value];
      show(true);
    }), count), list.element);
}
