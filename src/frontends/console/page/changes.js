// The tabs Changes and Checkpoints.
//
// A diff is never replaced unless the person asks. Apply sends the digest that came with the diff on the page, and
// motte applies nothing if the changes are any others.
import { act, get, read } from "./api.js";
import {
  ask, button, chip, choice, clock, counted, empty, failure, fill, hold, link, LongList, make, reconcile, set, toast,
} from "./dom.js";
import { parseDiff } from "./patch.js";
import { isGoing, store, watch } from "./store.js";

const DIFF_MAX = 32 << 20, FILES_ON_A_PAGE = 50, LINES_AT_FIRST = 400, LINES_AT_ONCE = 4000, NOTES_AT_FIRST = 12;
const WARNING = /^(sensitive \(|outside the workspace|no longer on any branch)|\[sensitive: |\(left out: /;
const SENSITIVE = /^sensitive \(|\[sensitive: /;

/** Draws a long list a part at a time.
 * @type {<T>(holder: HTMLElement, items: T[], first: number, noun: string, draw: (item: T) => Node) => Node[]} */
function inParts(holder, items, first, noun, draw) {
  const add = (count) => {
    holder.append(...items.slice(holder.childElementCount, holder.childElementCount + count).map(draw));
    const left = items.length - holder.childElementCount;
    fill(more, `Show more (${counted(left, noun)} not shown)`).hidden = !left;
  };
  const more = button("button.more", "", () => add(LINES_AT_ONCE));
  add(first);
  return [holder, more];
}

/** @type {(lines: string[]) => Node[]} */
function hunks(lines) {
  let before = 0, after = 0;
  return inParts(make("div.hunks"), lines, LINES_AT_FIRST, "line", (line) => {
    const kind = { "+": "added", "-": "removed", " ": "same" }[line[0]];
    if (line[0] === "@") [before, after] = line.match(/^@@ -(\d+)\S* \+(\d+)/).slice(1).map(Number);
    if (!kind) return make("div.line.hunk", make("pre", line));
    return make(`div.line.${kind}`, make("span", kind !== "added" && String(before++)),
      make("span", kind !== "removed" && String(after++)), make("span", line[0]), make("pre", line.slice(1)));
  });
}

/** @type {(patches: object[]) => Node} */
function tally(patches) {
  const sum = (key) => patches.reduce((total, patch) => total + patch[key], 0).toLocaleString("en");
  return make("span.tally", make("span.good", `+${sum("added")}`), make("span.bad", `\u2212${sum("removed")}`));
}

/** @type {(origin: object|string) => string} */
const nameOf = (origin) => origin.id ? `${origin.id.slice(0, 10)} ${origin.message[0] ?? ""}` : origin;

/** @type {(file: {path: string, patches: object[]}, namesOrigins: boolean) => Node} */
function fileCard({ path, patches }, namesOrigins) {
  const warnings = patches.flatMap((patch) => patch.notes).filter((note) => WARNING.test(note) && note.endsWith(path));
  return set(make("details.card.file",
    make("summary.item", make("span.name", path), chip(patches[0].change),
      warnings.map((note) => chip(note.slice(0, -path.length - 2), "warn")), tally(patches)),
    patches.flatMap((patch) => [namesOrigins && make("div.origin", nameOf(patch.origin)),
      patch.remarks.length > 0 && make("div.origin", patch.remarks.join("; ")), ...hunks(patch.lines)])),
  { open: true });
}

/** The committer is shown where it differs from the author. @type {(origin: object|string) => Node} */
function commitCard(origin) {
  if (!origin.id) return make("h2.capital", origin);
  const { id, head, message: [subject, ...rest] } = origin;
  const differs = (key) => !key.startsWith("Commit") || head[key] !== head[key.replace("Commit", "Author")];
  const terms = Object.keys(head).filter(differs).map((key) => `${key.replace("Date", " date")}: ${head[key]}`);
  return make("div.card.padded.commit", make("h3", subject), rest.length > 0 && make("pre", rest.join("\n").trim()),
    terms.map((term) => make("p.soft", term)), make("code.soft", id));
}

/** @type {<T>(items: T[], keyOf: (item: T) => any, groups?: Map) => Map<any, T[]>} */
function grouped(items, keyOf, groups = new Map()) {
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
  return groups;
}

/** An entry is a file with its patches, or the heading of a commit.
 * @type {(diff: object, byCommit: boolean) => object[]} */
function entriesOf({ patches, commits }, byCommit) {
  if (!byCommit) return [...grouped(patches, ({ path }) => path)].map(([path, own]) => ({ path, patches: own }));
  return [...grouped(patches, ({ origin }) => origin, new Map(commits.map((commit) => [commit, []])))]
    .flatMap(([origin, own]) => [{ origin }, ...own.map((patch) => ({ path: patch.path, patches: [patch] }))]);
}

/** An index of all the entries, beside one page of them. @type {(diff: object, byCommit: boolean) => Node} */
function entryPages(diff, byCommit) {
  const entries = entriesOf(diff, byCommit), cards = make("div.stack"), pager = make("div.buttons");
  const namesOrigins = !byCommit && diff.patches.some(({ origin }) => origin !== "not committed");
  const draw = (entry) => entry.origin ? commitCard(entry.origin) : fileCard(entry, namesOrigins);
  let start = -1;
  const turnTo = (index) => {
    const first = index - index % FILES_ON_A_PAGE, end = Math.min(first + FILES_ON_A_PAGE, entries.length);
    if (first !== start) {
      const left = entries.length - end;
      fill(cards, entries.slice(first, end).map(draw));
      fill(pager, first > 0 && button("button", "Previous page", () => goTo(first - FILES_ON_A_PAGE)),
        left > 0 && button("button", `Next page (${left.toLocaleString("en")} more)`, () => goTo(end)));
    }
    start = first;
    return cards.children[index - first];
  };
  const goTo = (index) => turnTo(index).scrollIntoView(), open = (entry) => goTo(entries.indexOf(entry));
  const index = new LongList({
    label: "Files", open, pick: open,
    draw: ({ origin, path, patches }) => origin ? make("div.entry.group", make("span.name", nameOf(origin)))
      : make("div.entry", make("span.name", path), tally(patches)),
  });
  index.element.classList.add("card", "index");
  index.show(entries);
  turnTo(0);
  return make("div.review", index.element, make("div.stack", cards, pager));
}

/** The warnings come first, and are never folded away. @type {(notes: string[]) => Node|false} */
function noteCard(notes) {
  const warnings = notes.filter((note) => WARNING.test(note)), rest = notes.filter((note) => !WARNING.test(note));
  const draw = (note) => make(WARNING.test(note) ? "pre.warn" : "pre", note);
  const first = Math.min(warnings.length, LINES_AT_ONCE) + NOTES_AT_FIRST;
  return notes.length > 0 &&
    make("div.card.padded.notes", inParts(make("div"), [...warnings, ...rest], first, "line", draw));
}

/** @type {(changes: string, signal: AbortSignal) => Promise<object>} */
async function loadDiff(changes, signal) {
  let text = "";
  await read("diff", { changes }, (piece) => {
    if ((text += piece).length > DIFF_MAX)
      throw new Error(`This diff is over the console's limit of 32 MiB. Read it with \`motte diff ${changes}\`.`);
  }, signal);
  return parseDiff(text);
}

/** What can be done with one diff. `perform` makes a call, and then shows the diff again.
 * @type {(run: object, diff: object, perform: (name: string, fields: object) => Promise<void>) => Node[]} */
function actions(run, diff, perform) {
  const box = set(make("input"), { type: "checkbox" }), hasSensitive = diff.notes.some((note) => SENSITIVE.test(note));
  const fields = (more) => ({ ...diff.apply, sensitive: box.checked ? "" : undefined, ...more });
  const branch = async () => {
    const name = await ask({ title: "Commit to a new branch", yes: "Create the branch", asks: "Branch name",
      text: "All of these changes go to a new git branch. Your files stay as they are." });
    if (name) await perform("apply", fields({ branch: name }));
  };
  const discard = async () => await ask({ title: "Discard these changes?", yes: "Discard", tone: "danger",
    text: "All of the run's pending changes are deleted, and this cannot be undone. Its record is kept." }) &&
    perform("discard", { run: run.id });
  const undo = () => perform("undo", { run: run.id });
  const undoLive = async () => await ask({ title: "Undo the run?", yes: "Undo", tone: "danger",
    text: "This run is live. All that it has changed in your folder is taken back." }) && undo();
  return [diff.apply && hasSensitive && make("label", box, "Include sensitive files"),
    run.inputs === "copy_in" && button("button.quiet", "Undo last apply", undo),
    run.inputs === "live" && button("button.quiet", "Undo the run", undoLive),
    diff.apply && !isGoing(run) && button("button.danger", "Discard", discard),
    diff.apply && button("button", "Branch", branch),
    diff.apply && button("button.primary", "Apply", () => perform("apply", fields()))];
}

/** @type {(id: string, checkpoint: string|undefined, signal: AbortSignal) => HTMLElement} */
export function changesTab(id, checkpoint, signal) {
  const totals = make("span.totals"), buttons = make("div.buttons"), outcome = make("div");
  const content = make("div.stack", empty("Reading the changes\u2026"));
  const stale = make("p.notice.info", "The run's changes may differ from this diff by now.",
    button("button", "Show the latest", load));
  const version = () => ["checkpoint", "pending"].map((key) => store.runs.get(id)?.[key]).join();
  let diff = null, byCommit = false, shownVersion = null;

  const offer = () => hold(fill(buttons, actions(store.runs.get(id), diff, perform)));

  function draw() {
    if (!diff) return;
    const hasFiles = diff.patches.length + diff.commits.length > 0;
    fill(content, noteCard(diff.notes),
      hasFiles ? entryPages(diff, byCommit) : !diff.notes.length && empty("No pending changes"));
    fill(totals, hasFiles && [make("span.soft", counted(entriesOf(diff, false).length, "file"),
      diff.commits.length > 0 && `, ${counted(diff.commits.length, "commit")}`), tally(diff.patches)]);
  }

  async function load() {
    [diff, shownVersion, stale.hidden] = [null, null, true];
    fill(buttons);
    try {
      diff = await loadDiff(checkpoint ? `${id}@${checkpoint}` : id, signal);
      draw();
      offer();
    } catch (error) {
      fill(content, failure(error));
    }
    shownVersion = version();
  }

  async function perform(name, fields) {
    try {
      fill(outcome, set(make("pre.notice.good", await act(name, fields)), { role: "status" }));
      await load();
    } catch (error) {
      const mayMerge = name === "apply" && !fields.branch && error.message.includes("--merge");
      fill(outcome, failure(error), mayMerge &&
        button("button", "Apply, and keep both sides of each conflict", () => perform(name, { ...fields, merge: "" })));
      stale.hidden = name !== "apply" || mayMerge;
    }
  }

  /** News of a change can come after the diff that already has it, so the digests are compared first. */
  async function check() {
    if (checkpoint || shownVersion === null || shownVersion === version() || !stale.hidden) return;
    const shown = diff;
    shownVersion = version();
    const latest = await loadDiff(id, signal).catch(() => null);
    if (diff !== shown || !latest) return;
    if (latest.apply?.expect !== shown?.apply?.expect) stale.hidden = false;
    else if (diff && !isGoing(store.runs.get(id))) {
      diff.apply = latest.apply; // the same changes, now those of a run that has ended
      offer();
    }
  }

  load();
  watch(check, signal);
  const grouping = choice("Group", { file: "By file", commit: "By commit" }, (value) => {
    byCommit = value === "commit";
    draw();
  });
  const moment = checkpoint && chip(`at checkpoint ${checkpoint}`, "info");
  return make("div.stack", make("div.tools.sticky", grouping, moment, totals, buttons), outcome, stale, content);
}

/** @type {(run: object, checkpoint: object, reload: () => Promise<void>) => HTMLElement} */
function checkpointRow(run, { number, name, time, reason, paths = [], refs = [], programs, ...counts }, reload) {
  const kinds = ["added", "modified", "deleted"].filter((kind) => counts[kind])
    .map((kind) => `${counts[kind]} ${kind}`);
  const what = [reason.startsWith("before ") && reason, kinds.length > 0 && `${kinds.join(", ")}: ${paths.join(", ")}`,
    refs.length > 0 && `moved ${refs.join(", ")}`].filter(Boolean).join("; ");
  const cause = ["sync", "rewind"].includes(reason) ? `motte ${reason}` : programs.join(", ");
  const rewind = async () => {
    const text = "The box's files go back to that moment, and its programs keep running. A checkpoint is taken first.";
    if (!await ask({ title: `Rewind to checkpoint ${name ?? number}?`, yes: "Rewind", text })) return;
    toast(await act("rewind", { run: run.id, number }));
    await reload();
  };
  return set(make("li.checkpoint", make("span.count", String(number)),
    make("span.what", make("span", name && chip(name, "info"), what || "no changes"),
      make("span.soft", clock(time, true), cause && ` \u00b7 by ${cause}`)),
    link("a.button.item", `#/run/${run.id}/changes/${number}`, "Diff"),
    isGoing(run) && button("button", "Rewind", rewind)),
  { ariaLabel: `Checkpoint ${number}` });
}

/** @type {(id: string, signal: AbortSignal) => HTMLElement} */
export function checkpointsTab(id, signal) {
  const list = make("ol.card.checkpoints"), note = make("div");
  const take = button("button", "Take a checkpoint", async () => {
    const name = await ask({ title: "Take a checkpoint", yes: "Take it", asks: "Name (optional)", optional: true,
      text: "Checkpoints are thinned out over time. One with a name is kept." });
    if (name !== false) await act("checkpoint", { run: id, name: name || undefined }).then(load);
  });
  const tools = make("div.tools", take);
  let shownVersion;

  async function load() {
    try {
      const all = (await get("checkpoints", { run: id }, signal)).reverse(), run = store.runs.get(id);
      reconcile(list, all, (each) => JSON.stringify([each, run.state]), (each) => checkpointRow(run, each, load));
      fill(note, !all.length && empty("No checkpoints", "motte takes one after each burst of changes to the files."));
    } catch (error) {
      fill(note, failure(error));
    }
  }

  watch(() => {
    const run = store.runs.get(id);
    tools.hidden = !run || !isGoing(run);
    if (run && shownVersion !== (shownVersion = `${run.checkpoint} ${run.state}`)) load();
  }, signal);
  return make("div.stack", tools, note, list);
}
