// One run: its heading and its tabs.
import { act } from "./api.js";
import { changesTab, checkpointsTab } from "./changes.js";
import { ago, ask, button, chip, duration, empty, fill, link, make, reconcile, set } from "./dom.js";
import { standing } from "./overview.js";
import { denialsTab, eventsTab, RunRecord, summaryTab } from "./record.js";
import { screenTab } from "./screen.js";
import { isGoing, store, titleOf, watch } from "./store.js";

/** @type {(run: object) => boolean} */
const hasFiles = (run) => !["none", "read_only"].includes(run.inputs);

const TABS = [
  { name: "", label: "Summary", draw: ({ record, signal }) => summaryTab(record, signal) },
  { name: "changes", label: "Changes", applies: hasFiles, count: (run) => run.pending,
    draw: ({ id, more, signal }) => changesTab(id, more, signal) },
  { name: "events", label: "Events", draw: ({ record, signal }) => eventsTab(record, signal) },
  { name: "denials", label: "Denials", draw: ({ record, signal }) => denialsTab(record, signal),
    count: (run, { summary }) =>
      summary && summary.suggestions.length + summary.remarks.filter((line) => line[0] !== " ").length },
  { name: "checkpoints", label: "Checkpoints", applies: hasFiles,
    draw: ({ id, signal }) => checkpointsTab(id, signal) },
  { name: "screen", label: "Screen", applies: (run) => "screen" in run,
    draw: ({ id, signal }) => screenTab(id, signal) },
];

/** @type {(run: object) => Node[]} */
const heading = (run) => [
  make("h1", set(make("span.name", titleOf(run)), { title: run.command }), chip(...standing(run))),
  make("p.soft.facts", make("code", run.id), make("span.name", run.workspace),
    make("span", "started ", ago(run.started)),
    run.ended && make("span", `took ${duration(Date.parse(run.ended) - Date.parse(run.started))}`)),
];

/** The page lasts while the person moves between its tabs, which `turnTo` opens.
 * @type {(id: string, signal: AbortSignal) => HTMLElement & {turnTo?: (name: string, more?: string) => void}} */
export function runPage(id, signal) {
  if (!store.runs.has(id)) return make("div.page", empty("There is no such run", "motte gc may have removed it."));
  const record = new RunRecord(id, signal), title = make("div"), body = make("div.tab");
  const stop = button("button.danger", "Stop", async () => await ask({ title: "Stop this run?", yes: "Stop the run",
    tone: "danger", text: "All of its programs are ended. Its changes and its record are kept." }) &&
    act("stop", { run: id }));
  const header = make("header.stoppable", title, stop);
  const tabs = set(make("nav.tabs"), { ariaLabel: "This run" });
  let run, current, visit;

  function tabLink(tab) {
    const count = make("span.count"), element = link("a", `#/run/${id}/${tab.name}`, tab.label, count);
    element.update = () => {
      const number = tab.count?.(run, record);
      fill(count, number && number.toLocaleString("en")).hidden = !number;
      element.ariaCurrent = tab === current ? "page" : null;
    };
    return element;
  }

  function update() {
    if (run !== (run = store.runs.get(id) ?? run)) fill(title, heading(run));
    stop.hidden = !isGoing(run);
    const shown = TABS.filter((tab) => tab === current || (tab.applies?.(run) ?? true));
    reconcile(tabs, shown, ({ name }) => name, tabLink);
  }

  watch(update, signal);
  record.watch(update, signal);
  signal.addEventListener("abort", () => visit?.abort());
  return set(make("div.page", header, tabs, body), {
    turnTo(name = "", more = undefined) {
      visit?.abort();
      visit = new AbortController();
      current = TABS.find((tab) => tab.name === name) ?? TABS[0];
      this.classList.toggle("fills", current.name === "events");
      fill(body, current.draw({ id, more, record, signal: visit.signal }));
      update();
      tabs.querySelector("[aria-current]").scrollIntoView({ block: "nearest", inline: "nearest" });
    },
  });
}
