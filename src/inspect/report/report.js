// Shows the document of report/gather.c. Its strings only ever become text nodes.
"use strict";

const ROW_PIXELS = 24, ROWS_DRAWN = 40, SHOTS_AT_ONCE = 40, DIFF_LINES_AT_ONCE = 2000;
const ENTRIES_AT_ONCE = 50, DETAILS_SHOWN = 12;
const GROUPS = {
  Programs: ["exec", "tool"], Network: ["dns", "connect", "http", "body", "reply", "query"],
  Approvals: ["request", "grant"], Actions: ["action"], Files: ["inputs", "workspace", "file"],
};

const data = JSON.parse(document.getElementById("data").textContent);
const events = data.events;
const UNREDACTED = "Screenshots are not redacted. They show whatever was on the screen, such as a new token.";

/** A placeholder looks like a secret that has leaked. @type {(text: string) => string} */
const explained = (text) => text.replace(/motte-placeholder-[0-9a-f]{24}/g, (found) => {
  const name = Object.keys(data.placeholders ?? {}).find((each) => data.placeholders[each] === found);
  return name ? `[the placeholder of the secret '${name}']` : found;
});
for (const item of [...events, ...data.summary.flatMap((topic) => topic.entries)]) {
  item.text = explained(item.text);
  item.caption &&= explained(item.caption);
  item.details &&= item.details.map(explained);
}

/** @type {(tag: string, ...children: (Node|string|false|undefined)[]) => HTMLElement} */
function make(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.className = classes.join(" ");
  element.append(...children.filter(Boolean));
  return element;
}

/** @type {(tag: string, onclick: () => void, ...children: (Node|string|false)[]) => HTMLElement} */
const button = (tag, onclick, ...children) => Object.assign(make(tag, ...children), { onclick });

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const CALENDAR = new Intl.DateTimeFormat("en-GB", { dateStyle: "long", timeStyle: "long" });

/** In the reader's time zone. @type {(event: {at: number}, format?: Intl.DateTimeFormat) => string} */
const when = (event, format = CLOCK) => event.at ? format.format(event.at * 1000) : "?";

/** @type {(rows: [string, string][]) => HTMLElement} */
const terms = (rows) => make("dl", ...rows.filter(([, text]) => text)
  .flatMap(([term, text]) => [make("dt", term), make("dd", text)]));

/** Shows a long list a batch at a time.
 * @type {<T>(holder: HTMLElement, items: T[], batch: number, draw: (item: T) => Node) => Node} */
function batches(holder, items, batch, draw) {
  const more = button("button.more", () => {
    const start = holder.childElementCount;
    holder.append(...items.slice(start, start + batch).map(draw));
    more.hidden = holder.childElementCount === items.length;
    more.textContent = `Show more (${(items.length - holder.childElementCount).toLocaleString("en")} left)`;
  });
  more.click();
  return make("div", holder, more);
}

// Events

/** @type {(event: object, png: string) => HTMLElement} */
function screenshot(event, png) {
  const image = Object.assign(make("img"), { alt: event.text, src: `data:image/png;base64,${png}` });
  const frame = make("span.shot", image);
  image.onload = () => {
    for (const key of ["point", "to"].filter((key) => Array.isArray(event[key]))) {
      const mark = frame.appendChild(make(`span.mark.${key}`));
      mark.style.left = `${100 * event[key][0] / image.naturalWidth}%`;
      mark.style.top = `${100 * event[key][1] / image.naturalHeight}%`;
    }
  };
  return frame;
}

/** @type {(event: object) => Node[]} */
function details(event) {
  const files = Object.entries(event.kept ?? {}).flatMap(([name, hash]) => {
    const { png, text, note } = data.files[hash];
    return [make("h3", name, make("span.soft", ` sha256 ${hash.slice(0, 12)}`)),
      png ? screenshot(event, png) : note ? make("p.soft", note) : make("pre", text)];
  });
  const source = event.guest ? ", as reported by the box (not verified)" : "";
  return [make("div.soft", `${event.type} on ${when(event, CALENDAR)}${source}`), make("pre", event.text), ...files];
}

/** Gives each program's event the `parent` event that started it, and counts how many it `started`. */
function linkPrograms() {
  const latest = new Map(), programs = events.filter((event) => event.process);
  for (const event of programs) {
    const [call, pid, parent] = event.process, same = latest.get(`${call} ${pid}`);
    // A program that takes the place of another keeps its process, and so its parent.
    event.parent = same && same.process[2] === parent ? same : latest.get(`${call} ${parent}`);
    event.depth = event.parent ? event.parent.depth + 1 : 0;
    event.started = 0;
    if (pid) latest.set(`${call} ${pid}`, event);
  }
  for (const event of programs.reverse()) {
    if (event.parent) event.parent.started += event.started + 1;
  }
}

/** @type {(event: object) => string} */
const noteOf = (event) => event.started ? `${event.isOpen ? "\u25be" : "\u25b8"} started ${counted(event.started, "program")}`
  : Object.keys(event.kept ?? {}).join(", ");

/** @type {(event: object, onclick: () => void) => HTMLElement} */
function row(event, onclick) {
  const text = make("span", event.text);
  text.style.paddingLeft = `${2 * Math.min(event.depth ?? 0, 10)}ch`;
  return Object.assign(button(event.denied ? "button.row.denied" : "button.row", onclick,
    make("span", when(event)), make("span", event.type), text, make("span", noteOf(event))),
  event.started ? { ariaExpanded: Boolean(event.isOpen) } : {});
}

/** Only the rows in view exist, so that the number of events does not matter. */
class Timeline {
  constructor() {
    this.chosen = new Set();
    this.rows = make("div");
    this.list = Object.assign(make("div.list", this.rows), { onscroll: () => this.draw() });
    this.detail = make("div.detail");
    this.count = make("span.soft");
    this.search = Object.assign(make("input"), { type: "search", placeholder: "Search", ariaLabel: "Search" });
    this.search.oninput = () => this.filter();
    this.toggles = ["Denied", ...Object.keys(GROUPS)].map((name) => button("button", () => {
      this.chosen.delete(name) || this.chosen.add(name);
      this.filter();
    }, name));
    this.filter();
  }

  /** A search looks into the programs that are folded. @param {number} top */
  filter(top = 0) {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const types = [...this.chosen].flatMap((name) => GROUPS[name] ?? []);
    const matches = (event) => words.every((word) => event.text.toLowerCase().includes(word) || event.type === word);
    for (const event of events) event.isFolded = event.parent && (event.parent.isFolded || !event.parent.isOpen);
    this.shown = events.filter((event) => (words.length || !event.isFolded) && (event.denied || !this.chosen.has("Denied")) &&
      (!types.length || types.includes(event.type)) && matches(event));
    for (const toggle of this.toggles) toggle.ariaPressed = this.chosen.has(toggle.textContent);
    this.count.textContent = counted(this.shown.length, "row");
    this.rows.style.height = `${this.shown.length * ROW_PIXELS}px`;
    this.list.scrollTop = top;
    this.first = NaN;
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / ROW_PIXELS / 10) * 10 - 10);
    if (first === this.first) return;
    this.first = first;
    this.rows.replaceChildren(...this.shown.slice(first, first + ROWS_DRAWN).map((event, i) => {
      const element = row(event, () => this.choose(event));
      element.style.top = `${(first + i) * ROW_PIXELS}px`;
      return element;
    }));
    this.highlight();
  }

  highlight() {
    [...this.rows.children].forEach((element, i) =>
      element.classList.toggle("chosen", this.shown[this.first + i] === this.opened));
  }

  /** @param {object} event */
  choose(event) {
    if (event.started) {
      event.isOpen = !event.isOpen;
      this.filter(this.list.scrollTop);
      this.rows.children[this.shown.indexOf(event) - this.first].focus();
    }
    this.open(event);
  }

  /** @param {object} event */
  open(event) {
    this.opened = event;
    this.highlight();
    this.detail.replaceChildren(...details(event));
  }

  /** Opens an event among all those around it. @param {object} event */
  reveal(event) {
    this.chosen.clear();
    this.search.value = "";
    this.filter();
    this.list.scrollTop = (this.shown.indexOf(event) - 5) * ROW_PIXELS;
    this.open(event);
    this.detail.scrollIntoView({ block: "nearest" });
  }
}

linkPrograms();
const timeline = new Timeline();

// Sections. Each gives its content, or nothing if it has none.

/** @type {(entry: object) => HTMLElement} */
function summaryEntry(entry) {
  const lines = (some) => some.length > 0 && make("pre", some.join("\n"));
  const rest = entry.details.slice(DETAILS_SHOWN);
  const show = () => timeline.reveal(events.find((event) => event.seq === entry.seq) ?? events.at(-1));
  return make("li", Object.assign(button("button.time", show, when({ at: Date.parse(entry.time) / 1000 })),
    { title: "Show in the timeline" }),
  make("div", make("strong", entry.text), entry.count > 1 && ` (${entry.count} times)`,
    ...entry.notes.map((note) => make("div.soft", note)), lines(entry.details.slice(0, DETAILS_SHOWN)),
    rest.length > 0 && make("details", make("summary", counted(rest.length, "more line")), lines(rest))));
}

/** @type {(title: string) => Node|false} */
function entriesOf(title) {
  const { entries } = data.summary.find((topic) => topic.title === title);
  return entries.length > 0 && batches(make("ol.entries"), entries, ENTRIES_AT_ONCE, summaryEntry);
}

/** @returns {Node[]} */
function history() {
  return [make("p.soft", "A request and its reply share a row, and a program's row folds those that it started. " +
    "The programs here include motte's own, which the summary does not count."),
    make("div.controls", ...timeline.toggles, timeline.search, timeline.count), timeline.list,
    data.left_out > 0 && make("p.soft", `${counted(data.left_out, "more event")} did not fit: see motte log.`),
    timeline.detail];
}

/** @returns {Node[]|undefined} */
function screenshots() {
  const png = (event) => data.files[event.kept?.screenshot]?.png;
  const shots = events.filter(png).filter((event, i, all) =>
    event.denied || event.kept.screenshot !== all[i - 1]?.kept.screenshot || event.caption !== all[i - 1].caption ||
    event.point);
  if (!shots.length) return undefined;
  return [make("p.alarm", UNREDACTED), batches(make("div.strip"), shots, SHOTS_AT_ONCE, (event) =>
    button(event.denied ? "button.denied" : "button", () => timeline.reveal(event),
      screenshot(event, png(event)), make("span.soft", `${when(event)} ${event.caption || event.text}`)))];
}

/** @returns {Node[]|undefined} */
function changes() {
  const kind = (line) => /^(diff |--- |\+\+\+ |@@)/.test(line) ? ".heading"
    : { "+": ".added", "-": ".removed" }[line[0]] ?? "";
  const files = entriesOf("Changed");
  if (!data.diff.text) {
    const note = data.diff.note;
    return files || note ? [files, note && make("p.soft", note)] : undefined;
  }
  return [files, batches(make("pre.diff"), data.diff.text.trimEnd().split("\n"), DIFF_LINES_AT_ONCE,
    (line) => make(`span${kind(line)}`, line || " "))];
}

/** @returns {Node[]} */
const setup = () => [terms([...data.header, ["head", data.record.head]]),
  make("details", make("summary", "The whole policy"), make("pre", data.policy))];

/** @returns {Node[]} */
function profile() {
  if (data.profile.note) return [make("p.soft", `The policy cannot be assessed on this machine: ${data.profile.note}`)];
  return [make("p.soft", "The run's policy, as the machine that wrote this page would enforce it."),
    ...data.profile.boxes.flatMap((box) => [
      data.profile.boxes.length > 1 && make("h3", `The box of ${box.id}`),
      terms(box.axes.map((axis) => [axis.title, axis.text])),
      make("h3", "What can still leak"), make("ul", ...box.leaks.map((leak) =>
        make("li", make("strong", `${leak.subjects.join(", ")}: `), leak.text)))])];
}

/** @returns {HTMLElement[]} */
function badges() {
  const { fault, interrupted } = data.record;
  return [
    make(data.status || interrupted ? "span.badge.bad" : "span.badge",
      data.running ? "still running" : interrupted ? "interrupted" : `exit status ${data.status}`),
    fault ? make("span.badge.bad", "record NOT intact")
      : make("span.badge.good", `record intact, ${counted(data.record.count, "event")}`),
    data.record.signer && make("span.badge", `signed by the ${data.record.signer}`)];
}

/** What became of the changes, which the record does not know. @returns {string} */
function fate() {
  if (data.applied) return ` Changes were last copied to the user's folder on ${when({ at: data.applied }, CALENDAR)}.`;
  if (data.diff.text) return " They wait for review.";
  return data.diff.note || !entriesOf("Changed") ? ""
    : " None waits for review, and motte has copied none to the user's folder.";
}

/** @returns {HTMLElement} */
function lead() {
  const command = data.header.find(([term]) => term === "command")[1];
  return make("div.lead", terms([["Started", when({ at: data.started }, CALENDAR)], ["Command", command],
    ...data.summary.map((topic) => [topic.title, topic.headline + (topic.title === "Changed" ? fate() : "")]),
    ["Sharing", Object.values(data.files).some((file) => file.png) &&
      `${UNREDACTED} For a report without them, use motte report --no-screenshots.`]]));
}

/** @type {(title: string) => [string, Node[]|undefined]} */
const topic = (title) => [title, [entriesOf(title)].filter(Boolean)];

const sections = [
  topic("Denied"), topic("Written"), topic("Approved"), ["Changed", changes()], topic("Activity"),
  ["Screenshots", screenshots()], ["Timeline", history()], ["Setup", setup()], ["Profile", profile()],
].filter(([, content]) => content?.length);

document.title = `motte: run ${data.id}`;
document.body.append(...[
  make("header", make("h1", `Run ${data.id}`), ...badges()),
  data.record.fault && make("p.alarm", `The record is damaged, and this is what could be read: ${data.record.fault}`),
  lead(),
  make("nav", ...sections.map(([title]) => Object.assign(make("a", title), { href: `#${title.toLowerCase()}` }))),
  ...sections.map(([title, content]) =>
    Object.assign(make("section", make("h2", title), ...content), { id: title.toLowerCase() })),
].filter(Boolean));
