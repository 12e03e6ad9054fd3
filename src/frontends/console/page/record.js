// A run's record (record_feed.c), and the three tabs that show it: Summary, Events and Denials.
import { act, follow, get } from "./api.js";
import {
  button, chip, choice, clock, counted, empty, failure, field, fill, LongList, make, reconcile, set, settle, toast,
} from "./dom.js";
import { picture, requestList } from "./requests.js";
import { allRequests, isGoing, store, watch } from "./store.js";

/** Past this the oldest events are dropped, since a browser cannot make a list much taller. */
const EVENTS_MAX = 400000;
const RETRY_MS = 2000;
const SHOTS_SHOWN = 6, ENTRIES_SHOWN = 5, ENTRIES_AT_ONCE = 100;
const KINDS = {
  network: ["dns", "connect", "http", "reply", "body", "query"], programs: ["exec", "tool"],
  approvals: ["request", "grant"], actions: ["action"], files: ["inputs", "workspace", "file"],
};

/** It follows a running run only while the tab is in view, since each call takes one of six connections. */
export class RunRecord extends EventTarget {
  /** @param {string} run @param {AbortSignal} signal */
  constructor(run, signal) {
    super();
    set(this, { run, header: [], events: [], dropped: 0, summary: null, error: null, call: null, isWhole: false });
    document.addEventListener("visibilitychange", () => document.hidden ? this.stop() : this.start(), { signal });
    signal.addEventListener("abort", () => this.stop());
    if (!document.hidden) this.start();
  }

  stop() {
    this.call?.abort();
    this.call = null;
  }

  restart() {
    this.stop();
    this.start();
  }

  async start() {
    if (this.call || this.isWhole) return;
    const { signal } = this.call = new AbortController(), fresh = { events: [], dropped: 0, error: null };
    let isShown = !this.summary; // after a pause, the old events stay until the new have caught up
    try {
      await follow("record", { run: this.run }, ({ events = [], ...rest }) => {
        for (const [time, type, text, more] of events) fresh.events.push({ time: 1000 * time, type, text, ...more });
        const excess = fresh.events.length - EVENTS_MAX;
        if (excess > EVENTS_MAX / 10)
          set(fresh, { dropped: fresh.dropped + excess, events: fresh.events.slice(excess) });
        if (isShown ||= "summary" in rest) this.tell(set(fresh, rest));
      }, signal);
      this.isWhole = true;
    } catch (error) {
      if (signal.aborted) return;
      this.tell({ error });
      setTimeout(() => signal.aborted || !isGoing(store.runs.get(this.run) ?? {}) || this.restart(), RETRY_MS);
    }
  }

  /** The views hear of changes at most once a frame. @param {object} news */
  tell(news) {
    set(this, news);
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.dispatchEvent(new Event("change"));
    });
  }

  /** @param {() => void} listener @param {AbortSignal} signal */
  watch(listener, signal) {
    this.addEventListener("change", listener, { signal });
    listener();
  }
}

/** Refills `element` only when `key` has changed, so that a selection or the focus in it lasts.
 * @type {(element: HTMLElement, key: any, draw: () => any) => void} */
function redraw(element, key, draw) {
  if (element.drawn !== (element.drawn = JSON.stringify(key))) fill(element, draw());
}

/** @type {(record: RunRecord) => Node|undefined} */
const trouble = ({ error, summary }) => error ? failure(error)
  : summary?.fault && failure(new Error(`The record is NOT intact: ${summary.fault}`));

/** @type {(run: string, event: object, name: string) => HTMLElement} */
function keptFile(run, event, name) {
  const { hash, dropped } = event.kept[name], place = make("div.kept");
  if (dropped) return fill(place, make("p.soft", "The record does not store this content."));
  get("kept", { run, hash }).then((file) => {
    if (!file.picture) return fill(place, make("pre.code", file.text));
    const shot = picture(file.picture, `The screen at ${clock(event.time)}`), image = shot.firstChild;
    if (Array.isArray(event.point)) image.onload = () => set(shot.appendChild(make("span.mark")).style, {
      left: `${100 * event.point[0] / image.naturalWidth}%`, top: `${100 * event.point[1] / image.naturalHeight}%`,
    });
    return fill(place, shot);
  }, (error) => fill(place, failure(error)));
  return place;
}

/** @type {(entry: object) => HTMLElement} */
function topicEntry({ time, count, text, notes, details }) {
  return make("li", make("span.soft", clock(time)),
    make("div", make("p", text, count > 1 && chip(`${count.toLocaleString("en")} times`)),
      notes.map((note) => make("p.soft", note)),
      details.length > 0 && set(make("details", make("summary", counted(details.length, "detail")),
        make("pre.code", details.join("\n"))), { open: details.length <= ENTRIES_SHOWN })));
}

/** One of the few lines that lead a report (record/summary.h), and what is behind it. @type {() => HTMLElement} */
function topicRow() {
  const heading = make("h3"), headline = make("p"), list = make("ul");
  const more = button("button.quiet", "", () => element.update(topic, most += ENTRIES_AT_ONCE));
  const element = make("div.topic", heading, make("div", headline, list, more));
  let topic, most = ENTRIES_SHOWN;
  element.update = (latest) => {
    const { title, entries, left_out: leftOut } = topic = latest;
    redraw(heading, title, () => title);
    redraw(headline, [topic.headline, leftOut], () =>
      [topic.headline, leftOut > 0 && ` (${leftOut.toLocaleString("en")} of them are only under Events)`]);
    headline.className = entries.length ? "headline" : "soft";
    reconcile(list, entries.slice(0, most), JSON.stringify, topicEntry);
    fill(more, `Show more (${(entries.length - most).toLocaleString("en")})`).hidden = entries.length <= most;
  };
  return element;
}

/** @type {(record: RunRecord, signal: AbortSignal) => HTMLElement} */
export function summaryTab(record, signal) {
  const requests = requestList(signal), problem = make("div");
  const story = make("div.card", make("p.soft.padded", "Reading the record\u2026"));
  const terms = make("dl.card.padded"), shots = make("div.shots");
  const screens = make("section", make("h2", "Latest screens"), shots);
  watch(() => requests.show(allRequests().filter(({ run }) => run.id === record.run)), signal);
  record.watch(() => {
    const latest = record.events.filter((event) => event.kept?.screenshot).slice(-SHOTS_SHOWN);
    redraw(problem, [record.error?.message, record.summary?.fault], () => trouble(record));
    if (record.summary) reconcile(story, record.summary.topics, ({ title }) => title, topicRow);
    redraw(terms, record.header, () => record.header.filter(([, text]) => text)
      .flatMap(([term, text]) => [make("dt", term), make("dd", text)]));
    screens.hidden = !latest.length;
    reconcile(shots, latest, (event) => `${event.time} ${event.text}`, (event) => make("figure",
      keptFile(record.run, event, "screenshot"), make("figcaption", `${clock(event.time)} ${event.text}`)));
  }, signal);
  return make("div.stack", requests, problem, make("section", make("h2", "What it did"), story), screens,
    make("section", make("h2", "What it was given"), terms));
}

/** @type {(run: string, event: object) => Node[]} */
const eventDetail = (run, event) => [
  make("h3", event.type, make("span.soft", clock(event.time, true)), event.denied && chip("denied", "bad"),
    event.guest && chip("reported by the box, and not verified")),
  make("pre.code", event.text),
  ...Object.keys(event.kept ?? {}).flatMap((name) => [make("h4", name), keptFile(run, event, name)]),
];

/** @type {(record: RunRecord, signal: AbortSignal) => HTMLElement} */
export function eventsTab(record, signal) {
  const search = field("Search the events", "search"), count = make("span.soft"), problem = make("div");
  const detail = set(make("aside.card.padded.detail"), { hidden: true, tabIndex: 0, ariaLabel: "The chosen event" });
  const open = (event) => fill(set(detail, { hidden: false }), eventDetail(record.run, event));
  const list = new LongList({
    label: "Events", open, pick: open,
    draw: (event) => make(event.denied ? "div.event.denied" : "div.event", make("span.soft", clock(event.time)),
      make("span.type", event.type), make("span", event.text.slice(0, 400)),
      make("span.soft.wide", Object.keys(event.kept ?? {}).join(", "))),
  });
  const isRunning = () => isGoing(store.runs.get(record.run) ?? {});
  const toEnd = () => list.element.scrollTop = list.element.scrollHeight;
  let kind = "all", source, shown, searched;
  /** Only the events that are new since the last time are searched. */
  const show = (isNew) => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const follows = !isNew && list.isAtEnd && isRunning();
    if (isNew || source !== record.events) [source, shown, searched] = [record.events, [], 0];
    for (; searched < source.length; searched++) {
      const event = source[searched];
      if (kind !== "all" && !(kind === "denied" ? event.denied : KINDS[kind].includes(event.type))) continue;
      if (words.every((word) => event.type === word || event.text.toLowerCase().includes(word))) shown.push(event);
    }
    list.show(shown, isNew);
    if (follows) toEnd();
    fill(count, counted(shown.length, "event"), !record.summary && " so far",
      record.dropped > 0 && `; see \`motte log\` for the first ${record.dropped.toLocaleString("en")}`);
    redraw(problem, [record.error?.message, record.summary?.fault], () => trouble(record));
  };
  search.oninput = () => show(true);
  record.watch(() => show(false), signal);
  if (isRunning()) requestAnimationFrame(toEnd);
  list.element.classList.add("card", "events");
  const kinds = { all: "All", denied: "Denied", network: "Network", programs: "Programs", approvals: "Approvals",
    actions: "Actions", files: "Files" };
  return make("div.fills", problem, make("div.tools", search, choice("Show", kinds, (value) => {
    kind = value;
    show(true);
  }), count), make("div.split", list.element, detail));
}

/** As entries of `network.allow`. No string of a suggestion needs an escape, so JSON is YAML here.
 * @type {(rules: (string|object)[]) => string} */
const yaml = (rules) => rules.map((rule) => `- ${typeof rule === "string" ? JSON.stringify(rule)
  : Object.entries(rule).map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join("\n  ")}\n`).join("");

/** A grant opens a whole host, but neither a private address nor a tunnel.
 * @type {(run: string, suggestion: object) => HTMLElement} */
function denial(run, { target, rules, comments, isGranted, isRunning }) {
  const change = (name, lasts) => async () =>
    toast(`${lasts ? "Granted" : "Revoked"} ${target}\n${await act(name, { run, host: target, for: lasts })}`.trim());
  const mayGrant = isRunning && !isGranted && !rules.some((rule) => rule.private || rule.tunnel || rule.address);
  return set(make("article.card.padded.denial.item",
    make("h3.action", target, isGranted && chip("granted", "good")), make("pre.code", yaml(rules)),
    comments.map((comment) => make(comment.startsWith("WARNING") ? "p.notice.warn" : "p.soft", comment)),
    make("footer.buttons",
      mayGrant && [button("button.primary", "Grant for 10 min", change("grant", "10m")),
        button("button", "Grant for the run", change("grant", "run"))],
      isRunning && isGranted && button("button", "Revoke", change("revoke")),
      button("button", "Copy the rule", async () => {
        await navigator.clipboard.writeText(yaml(rules));
        toast("Copied. Paste it under network.allow in your policy.");
      }),
      mayGrant && make("span.soft", "A grant allows every method and path on that host."))),
  { tabIndex: -1, ariaLabel: `Denied: ${target}` });
}

/** @type {(record: RunRecord, signal: AbortSignal) => HTMLElement} */
export function denialsTab(record, signal) {
  const cards = make("div.stack"), intro = make("div"), rest = make("section");
  const show = () => {
    const { suggestions = [], remarks = [], granted } = record.summary ?? {};
    const isRunning = isGoing(store.runs.get(record.run) ?? {});
    const items = suggestions.map((each) => ({ ...each, isRunning, isGranted: granted[each.target] === true }));
    reconcile(cards, items, JSON.stringify, (item) => denial(record.run, item));
    [...cards.children].forEach(settle);
    fill(intro, trouble(record), items.length
      ? make("p.soft", "The box chose these names and paths, and may be hostile. Allow only what you know.")
      : !remarks.length && empty(record.summary ? "Nothing was denied" : "Reading the record\u2026"));
    redraw(rest, remarks, () => remarks.length > 0 && [make("h2", "No rule is suggested for these"),
      make("div.card.padded", remarks.map((line) => make(line.startsWith(" ") ? "p.soft" : "p.remark", line)))]);
  };
  record.watch(show, signal);
  watch(show, signal);
  return make("div.stack", intro, cards, rest);
}
