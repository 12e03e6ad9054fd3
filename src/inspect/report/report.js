// Shows the document of report/gather.c. Its strings only ever become text nodes.
"use strict";

const ROW_PIXELS = 24, ROWS_DRAWN = 40, SHOTS_AT_ONCE = 40, DIFF_LINES_AT_ONCE = 2000;
const GROUPS = {
  Programs: ["exec", "tool"], Network: ["dns", "connect", "http", "reply", "query"],
  Approvals: ["request", "grant"], Actions: ["action"], Files: ["inputs", "workspace", "file"],
};

const data = JSON.parse(document.getElementById("data").textContent);
const events = data.events;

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

/** @type {(event: {at: number}) => string} */
const when = (event) => `+${event.at.toFixed(3)}s`;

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
  return [make("div.soft", `${event.type} at ${when(event)}${source}`), make("pre", event.text), ...files];
}

/** @type {(event: object, onclick: () => void, note?: string) => HTMLElement} */
const row = (event, onclick, note) => button(event.denied ? "button.row.denied" : "button.row", onclick,
  make("span", when(event)), make("span", event.type), make("span", event.text),
  make("span", note ?? Object.keys(event.kept ?? {}).join(", ")));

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

  filter() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const types = [...this.chosen].flatMap((name) => GROUPS[name] ?? []);
    const matches = (event) => words.every((word) => event.text.toLowerCase().includes(word) || event.type === word);
    this.shown = events.filter((event) => (event.denied || !this.chosen.has("Denied")) &&
      (!types.length || types.includes(event.type)) && matches(event));
    for (const toggle of this.toggles) toggle.ariaPressed = this.chosen.has(toggle.textContent);
    this.count.textContent = counted(this.shown.length, "event");
    this.rows.style.height = `${this.shown.length * ROW_PIXELS}px`;
    this.list.scrollTop = 0;
    this.first = NaN;
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / ROW_PIXELS / 10) * 10 - 10);
    if (first === this.first) return;
    this.first = first;
    this.rows.replaceChildren(...this.shown.slice(first, first + ROWS_DRAWN).map((event, i) => {
      const element = row(event, () => this.open(event));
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
    this.list.scrollTop = (events.indexOf(event) - 5) * ROW_PIXELS;
    this.open(event);
    this.detail.scrollIntoView({ block: "nearest" });
  }
}

const timeline = new Timeline();

// Sections. Each gives its content, or nothing if it has none.

/** @returns {Node[]} */
function denied() {
  if (!data.denied.length) return [make("p.soft", "Nothing was denied, and no limit was hit.")];
  return [make("div.list", ...data.denied.map(({ event, count }) =>
    row(events[event], () => timeline.reveal(events[event]), count > 1 ? `${count} times` : ""))),
  data.denied_left_out > 0 && make("p.soft", `The timeline has ${counted(data.denied_left_out, "more denial")}.`)];
}

/** @returns {Node[]} */
function history() {
  return [make("div.controls", ...timeline.toggles, timeline.search, timeline.count), timeline.list,
    data.left_out > 0 && make("p.soft", `${counted(data.left_out, "more event")} did not fit: see motte log.`),
    timeline.detail];
}

/** @returns {Node[]|undefined} */
function screenshots() {
  const png = (event) => data.files[event.kept?.screenshot]?.png;
  const shots = events.filter(png);
  if (!shots.length) return undefined;
  return [batches(make("div.strip"), shots, SHOTS_AT_ONCE, (event) =>
    button(event.denied ? "button.denied" : "button", () => timeline.reveal(event),
      screenshot(event, png(event)), make("span.soft", `${when(event)} ${event.caption || event.text}`)))];
}

/** @returns {Node[]} */
function changes() {
  const kind = (line) => /^(diff |--- |\+\+\+ |@@)/.test(line) ? ".heading"
    : { "+": ".added", "-": ".removed" }[line[0]] ?? "";
  if (!data.diff.text) {
    return [make("p.soft", data.diff.note ?? (events.some((event) => event.type === "file")
      ? "The run's changes were applied or discarded. The timeline lists them." : "The run left no changes to review."))];
  }
  return [batches(make("pre.diff"), data.diff.text.trimEnd().split("\n"), DIFF_LINES_AT_ONCE,
    (line) => make(`span${kind(line)}`, line || " "))];
}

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
  const denials = data.denied.reduce((sum, like) => sum + like.count, data.denied_left_out);
  const kinds = denials > data.denied.length ? ` of ${counted(data.denied.length, "kind")}` : "";
  return [
    make("span.badge", data.running ? "still running" : interrupted ? "interrupted" : `exit status ${data.status}`),
    make(denials ? "span.badge.bad" : "span.badge", counted(denials, "denial") + kinds),
    fault ? make("span.badge.bad", "record NOT intact")
      : make("span.badge.good", `record intact, ${counted(events.length + data.left_out, "event")}`)];
}

const sections = [
  ["denied", "Denied", denied()], ["screenshots", "Screenshots", screenshots()],
  ["timeline", "Timeline", history()], ["changes", "Changes", changes()], ["profile", "Profile", profile()],
].filter(([, , content]) => content);

document.title = `motte: run ${data.id}`;
document.body.append(...[
  make("header", make("h1", `Run ${data.id}`), ...badges()),
  make("nav", ...sections.map(([id, title]) => Object.assign(make("a", title), { href: `#${id}` }))),
  data.record.fault && make("p.alarm", `The record is damaged, and this is what could be read: ${data.record.fault}`),
  terms([...data.header, ["head", data.record.head]]),
  make("details", make("summary", "The whole policy"), make("pre", data.policy)),
  ...sections.map(([id, title, content]) => Object.assign(make("section", make("h2", title), ...content), { id })),
].filter(Boolean));
