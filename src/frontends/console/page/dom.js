// Building the page. Every string becomes a text node, after `visible` has been through it.

/** Controls, and whatever hides or reorders text. The joiners and the emoji selector are ordinary spelling.
 * The last range is how motte's JSON carries a byte that is not UTF-8. */
const DECEPTIVE = /(?![\u200c\u200d\ufe0f])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\uef80-\uefff]/gu;

/** Spells those out, as motte does in a terminal. The characters of `keep` stay.
 * @type {(text: string, keep?: string) => string} */
export const visible = (text, keep = "") => text.replace(DECEPTIVE, (character) => {
  const code = character.codePointAt(0), hex = (number, width) => number.toString(16).padStart(width, "0");
  if (keep.includes(character)) return character;
  if (code >= 0x80 && code >> 8 !== 0xef) return code > 0xffff ? `\\U${hex(code, 8)}` : `\\u${hex(code, 4)}`;
  return { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character] ?? `\\x${hex(code & 0xff, 2)}`;
});

/** @typedef {Node|string|false|null|undefined} Child */

/** Replaces an element's children. Only a <pre> keeps line breaks and tabs.
 * @type {(element: HTMLElement, ...children: (Child|Child[])[]) => HTMLElement} */
export function fill(element, ...children) {
  const keep = element.localName === "pre" ? "\n\t" : "";
  element.replaceChildren();
  for (const child of children.flat())
    if (child) element.append(child instanceof Node ? child : visible(String(child), keep));
  return element;
}

/** `tag` is like "a.row.chosen".
 * @type {(tag: string, ...children: (Child|Child[])[]) => HTMLElement} */
export function make(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, ...children);
}

export const set = Object.assign;

/** @type {(tag: string, href: string, ...children: Child[]) => HTMLElement} */
export const link = (tag, href, ...children) => set(make(tag, ...children), { href });

/** @type {(label: string, type?: string) => HTMLElement} */
export const field = (label, type = "text") =>
  set(make("input"), { type, placeholder: label, ariaLabel: label, spellcheck: false, autocomplete: "off" });

/** @type {(text: string, tone?: string) => HTMLElement} */
export const chip = (text, tone = "plain") => make(`span.chip.${tone}`, text);

/** @type {(title: string, text?: string) => HTMLElement} */
export const empty = (title, text) => make("div.empty", make("strong", title), text && make("p", text));

/** @type {(error: Error) => HTMLElement} */
export const failure = (error) => set(make("pre.notice.bad", error.message), { role: "alert" });

/** @type {(text: string, tone?: string) => void} */
export function toast(text, tone = "plain") {
  const toasts = document.getElementById("toasts"), element = make(`pre.toast.${tone}`, text);
  if (toasts.lastChild?.textContent === element.textContent) toasts.lastChild.remove();
  toasts.append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 15000 : 6000);
}

/** A button that ignores clicks until its action is done, and reports that action's failure.
 * @type {(tag: string, label: string, action: () => any) => HTMLElement} */
export function button(tag, label, action) {
  const element = set(make(tag, label), { type: "button" });
  element.onclick = async () => {
    if (element.ariaBusy || element.closest("[aria-disabled=true]")) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(error.message, "bad");
    }
    element.ariaBusy = null;
  };
  return element;
}

const HOLD_MS = 700;

/** Makes the buttons in `holder` ignore clicks for a moment. They have just appeared or moved, so a click now was
 * meant for something else. @type {(holder: HTMLElement) => void} */
export function hold(holder) {
  holder.ariaDisabled = "true";
  clearTimeout(holder.timer);
  holder.timer = setTimeout(() => holder.ariaDisabled = null, HOLD_MS);
}

/** Holds the buttons in a card's <footer> if that is new or has moved. @type {(card: HTMLElement) => void} */
export function settle(card) {
  const footer = card.querySelector("footer"), top = Math.round(footer.getBoundingClientRect().top + scrollY);
  if (footer.top !== (footer.top = top)) hold(footer);
}

/** Buttons of which one is pressed. `choices` has a label for each value.
 * @type {(label: string, choices: Object<string, string>, choose: (value: string) => void) => HTMLElement} */
export function choice(label, choices, choose) {
  const buttons = Object.entries(choices).map(([value, text], index) => set(button("button", text, () => {
    buttons.forEach((other, at) => other.ariaPressed = String(at === index));
    choose(value);
  }), { ariaPressed: String(index === 0) }));
  return set(make("div.choice", buttons), { role: "group", ariaLabel: label });
}

/** Asks in a dialog. Gives false for no, and else true, or the text of the field that `asks` names.
 * @type {(question: {title: string, text: string, yes: string, tone?: string, asks?: string, optional?: boolean}) =>
 *   Promise<boolean|string>} */
export function ask({ title, text, yes, tone = "primary", asks, optional }) {
  const input = asks && set(field(asks), { required: !optional });
  const cancel = button("button", "Cancel", () => dialog.close());
  const form = make("form", make("h2", title), make("p", text), input,
    make("div.buttons", cancel, set(make(`button.${tone}`, yes), { value: "yes" })));
  const dialog = set(make("dialog", set(form, { method: "dialog" })), { ariaLabel: title });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.onclose = () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes" && (input ? input.value.trim() : true));
  });
}

/** Makes the children of `parent` stand for `items`. An element is kept, with its focus, while its key is there.
 * @type {<T>(parent: HTMLElement, items: T[], keyOf: (item: T) => string, create: (item: T) => HTMLElement) => void} */
export function reconcile(parent, items, keyOf, create) {
  const keys = new Set(items.map(keyOf)), old = new Map();
  for (const child of [...parent.children]) keys.has(child.key) ? old.set(child.key, child) : child.remove();
  items.forEach((item, index) => {
    const element = old.get(keyOf(item)) ?? set(create(item), { key: keyOf(item) });
    if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
    element.update?.(item);
  });
}

/** A list of which only the rows in view exist, so that its length does not matter. The style sheet sets --row. */
export class LongList {
  static count = 0;

  /** `pick` is called when the keyboard reaches an item, and `open` for a click or Enter.
   * @param {{label: string, draw: (item: any) => HTMLElement, open: (item: any) => void, pick?: Function}} options */
  constructor(options) {
    set(this, options, { items: [], at: -1, rows: make("div"), id: `list-${LongList.count++}` });
    this.element = set(make("div.long", this.rows), {
      role: "listbox", ariaLabel: options.label, tabIndex: 0,
      onscroll: () => this.paint(), onkeydown: (event) => this.press(event),
    });
    new ResizeObserver(() => this.show(this.items)).observe(this.element);
  }

  /** Whether it is scrolled to its end. */
  get isAtEnd() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    return scrollHeight - scrollTop - clientHeight < 4;
  }

  /** @param {any[]} items @param {boolean} [isNew] whether to start again at the top */
  show(items, isNew) {
    this.items = items;
    this.height = parseFloat(getComputedStyle(this.element).getPropertyValue("--row")) || 32;
    this.rows.style.height = `${items.length * this.height}px`;
    if (isNew) [this.at, this.element.scrollTop] = [-1, 0];
    this.paint();
  }

  paint() {
    const first = Math.max(0, Math.floor(this.element.scrollTop / this.height) - 8);
    const count = Math.ceil(this.element.clientHeight / this.height) + 16;
    const old = new Map([...this.rows.children].map((row) => [row.item, row]));
    const rows = this.items.slice(first, first + count).map((item, offset) => {
      const index = first + offset, row = old.get(item) ?? set(this.draw(item), { item, role: "option" });
      row.style.top = `${index * this.height}px`;
      return set(row, {
        id: `${this.id}-${index}`, ariaSelected: String(index === this.at),
        ariaPosInSet: index + 1, ariaSetSize: this.items.length, onclick: () => this.go(index, this.open),
      });
    });
    const kept = new Set(rows);
    for (const row of old.values()) if (!kept.has(row)) row.remove();
    rows.forEach((row, index) =>
      this.rows.children[index] === row || this.rows.insertBefore(row, this.rows.children[index] ?? null));
    this.element.setAttribute("aria-activedescendant", this.at < 0 ? "" : `${this.id}-${this.at}`);
  }

  /** @param {number} index @param {Function} [then] */
  go(index, then) {
    if (!this.items.length) return;
    this.at = Math.max(0, Math.min(index, this.items.length - 1));
    const top = this.at * this.height, { scrollTop, clientHeight } = this.element;
    this.element.scrollTop = Math.min(top, Math.max(scrollTop, top + this.height - clientHeight));
    this.paint();
    then?.(this.items[this.at]);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const page = Math.floor(this.element.clientHeight / this.height);
    const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, Home: -Infinity,
      End: Infinity, Enter: 0 }[event.key];
    if (step === undefined || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.go(this.at + step, step ? this.pick : this.open);
  }
}

// Numbers and times

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(bytes: number) => string} */
export function size(bytes) {
  const unit = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10)), amount = bytes / 1024 ** unit;
  return `${amount.toFixed(unit && amount < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

/** @type {(ms: number) => string} */
export function duration(ms) {
  const [amount, unit] = [[864e5, "d"], [36e5, "h"], [6e4, "min"]].find(([least]) => ms >= least) ?? [1e3, "s"];
  return `${Math.max(0, Math.floor(ms / amount))} ${unit}`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** @type {(time: number|string, hasDate?: boolean) => string} */
export const clock = (time, hasDate) => isNaN(new Date(time)) ? "" : (hasDate ? DATE : CLOCK).format(new Date(time));

/** "3 min ago", kept up to date. @type {(time: string) => HTMLElement} */
export function ago(time) {
  const element = set(make("time.ago"), { dateTime: time, title: clock(time, true) });
  element.update = () => {
    const ms = Date.now() - Date.parse(time);
    fill(element, ms < 6e4 ? "just now" : `${duration(ms)} ago`);
  };
  element.update();
  return element;
}

setInterval(() => document.hidden || document.querySelectorAll(".ago").forEach((each) => each.update()), 30000);
