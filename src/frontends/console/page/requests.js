// The requests that wait, as cards. A card's buttons answer the one request that it was made for.
import { act, get } from "./api.js";
import { button, chip, counted, field, fill, link, make, reconcile, set, settle, size, toast } from "./dom.js";
import { titleOf } from "./store.js";

/** @type {(text: string) => string} */
const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;

/** @type {(request: object) => Node} */
function body({ body: { bytes, whole, fields }, body_notes: notes }) {
  const isEmpty = ([name, value]) => name && ["", '""'].includes(value);
  const empty = fields.filter(isEmpty).map(([name]) => name);
  const rows = fields.filter((field) => !isEmpty(field)).map(([name, value]) =>
    make("tr", name && set(make("th", name), { scope: "row" }),
      set(make("td", make("pre", value)), { colSpan: name ? 1 : 2 })));
  return make("div.body",
    make("h4", "Body", make("span.soft", bytes === null ? "of unknown length" : size(bytes)),
      !whole && chip(fields.length ? "only a part is shown" : "not text, and not shown", "bad")),
    rows.length > 0 && make("table", make("tbody", rows)),
    empty.length > 0 && make("p.soft", `Left empty: ${empty.join(", ")}`), notes.map((note) => make("p.soft", note)));
}

/** A picture that fills the window when it is clicked. @type {(url: string, alt: string) => HTMLElement} */
export function picture(url, alt) {
  const image = () => set(make("img"), { src: url, alt });
  return fill(button("button.picture", "", () => {
    const dialog = make("dialog.large", image());
    set(dialog, { ariaLabel: alt, onclick: () => dialog.close(), onclose: () => dialog.remove() });
    document.body.append(dialog);
    dialog.showModal();
  }), image());
}

/** Its place has a fixed size, so that no button moves when it arrives.
 * @type {(request: object, which: object) => Node} */
function screenshot(request, which) {
  const place = make("div.shot");
  get("screenshot", which).then(
    (answer) => fill(place, answer.picture && picture(answer.picture, "The box's screen before this request")),
    (error) => fill(place, make("p.soft", sentence(error.message))));
  const age = Math.round(request.screenshot_age_s);
  return make("figure", place, make("figcaption", `The screen ${age > 1 ? `${age} s` : "just"} before it asked`));
}

/** @type {(request: object, which: object) => Node[]} */
function answers(request, which) {
  const reason = set(field("Reason (optional)"), { maxLength: 250, title: "The agent is told why you deny it" });
  const answer = (tag, label, name, lasts) => button(tag, label, async () => {
    const said = await act(name, { ...which, for: lasts, reason: reason.value.trim() || undefined });
    toast(`${name === "deny" ? "Denied" : "Allowed"}: ${request.action.slice(0, 120)}${said && `\n${said}`}`);
  });
  const allow = [!request.never_once && ["Allow once", "once"],
    !request.only_once && ["Allow for 10 min", "10m"], !request.only_once && ["Allow for the run", "run"]];
  const deny = answer("button.danger", "Deny", "deny");
  reason.onkeydown = ({ key }) => { if (key === "Enter") deny.focus(); };
  return [make("div.buttons", allow.filter(Boolean).map(([label, lasts], index) =>
    answer(index ? "button" : "button.primary", label, "approve", lasts))),
  make("div.buttons.deny", reason, deny)];
}

/** @type {(request: object) => HTMLElement} */
function card(request) {
  const [run, number] = request.id.split("-"), which = { run, number };
  const left = make("span.left"), count = make("span.soft");
  const element = make("article.request.item",
    make("header", link("a.name", `#/run/${run}`, titleOf(request.run)), make("span.soft", "asks to"), count, left),
    make("h3.action", request.action), make("p.soft", sentence(request.cause)),
    make("div.evidence",
      make("div", request.details.length > 0 && make("ul.details", request.details.map((line) => make("li", line))),
        request.body && body(request)),
      "screenshot_age_s" in request && screenshot(request, which)),
    make("footer", answers(request, which)));
  element.tick = () => {
    const seconds = Math.max(0, Math.round((request.deadline - Date.now()) / 1000));
    fill(left, `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left`);
  };
  element.update = (latest) => {
    request = latest;
    fill(count, latest.count > 1 && `(${counted(latest.count, "identical request")})`);
    element.tick();
  };
  return set(element, { tabIndex: -1, ariaLabel: `Request ${request.id}` });
}

/** New requests go to the end. Its `show` takes all that wait.
 * @type {(signal: AbortSignal) => HTMLElement & {show: (requests: object[]) => void}} */
export function requestList(signal) {
  const list = make("div.requests");
  const settleAll = () => [...list.children].forEach(settle);
  const resizes = new ResizeObserver(settleAll);
  let timer;
  resizes.observe(list);
  signal.addEventListener("abort", () => [clearInterval(timer), resizes.disconnect()]);
  list.show = (requests) => {
    const order = [...list.children].map((child) => child.key), hadFocus = list.contains(document.activeElement);
    const place = (request) => order.includes(request.id) ? order.indexOf(request.id) : order.length;
    reconcile(list, [...requests].sort((left, right) => place(left) - place(right)), ({ id }) => id, card);
    settleAll();
    if (hadFocus && !list.contains(document.activeElement)) list.firstChild?.focus({ preventScroll: true });
    clearInterval(timer);
    if (requests.length) timer = setInterval(() => [...list.children].forEach((child) => child.tick()), 1000);
  };
  return list;
}
