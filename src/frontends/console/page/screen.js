// The tab Screen: a browser's or a desktop's live screen (lib/proto/live_screen.h).
import { act, get } from "./api.js";
import { button, fill, hold, make, set, toast } from "./dom.js";
import { requestList } from "./requests.js";
import { allRequests, isGoing, store, watch } from "./store.js";

const [AGENT, PAUSED, PERSON] = [0, 1, 2];
const FRAME_MS = { watching: 250, still: 1000, driving: 60 }, STILL_AFTER = 20;
const TEXT_AT_ONCE = 900, NOTCH_PIXELS = 100, NOTCHES_MAX = 20, RETRY_MS = 250, TRIES_MAX = 40;
const KEYSYMS = {
  Backspace: 0xff08, Tab: 0xff09, Enter: 0xff0d, Escape: 0xff1b, Delete: 0xffff, Insert: 0xff63, Home: 0xff50,
  ArrowLeft: 0xff51, ArrowUp: 0xff52, ArrowRight: 0xff53, ArrowDown: 0xff54, PageUp: 0xff55, PageDown: 0xff56,
  End: 0xff57, ...Object.fromEntries(Array.from({ length: 12 }, (_, index) => [`F${index + 1}`, 0xffbe + index])),
};
const MODES = [
  ["good", "The agent is driving", "Pause stops its actions. Take over lets you use the screen yourself, and reloads " +
    "a browser's tabs so that no script of the agent's can read your keys."],
  ["warn", "Paused", "The agent can do nothing until you resume it or take over."],
  ["info", "You are driving", "The agent can neither act nor look until you hand back, even if you close this page. " +
    "The record has your clicks, but not what you type. If you type in a browser, handing back reloads its tabs. " +
    "Ctrl+Alt+H moves the keyboard out of the screen."],
];

/** A browser refuses input while it reloads its tabs, and the start of a password must not be lost to that.
 * @type {(name: string, fields: object, triesLeft?: number) => Promise<string>} */
const sendInput = (name, fields, triesLeft = TRIES_MAX) => act(name, fields).catch(async (error) => {
  if (!triesLeft || !error.message.endsWith("try again in a moment")) throw error;
  await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  return sendInput(name, fields, triesLeft - 1);
});

/** Sends input in order, one call at a time. After a failure the rest is dropped, since it would land elsewhere.
 * @type {(run: string) => (name: string, fields: object) => void} */
function inputQueue(run) {
  const queue = [];
  const drain = async () => {
    try {
      for (; queue.length; queue.shift()) await sendInput(queue[0].name, { run, ...queue[0].fields });
    } catch (error) {
      if (queue.splice(0).some(({ isMove }) => !isMove)) toast(error.message, "bad");
    }
  };
  return (name, fields) => {
    const last = queue.length > 1 ? queue.at(-1) : null;
    if (name === "move" && last?.isMove) last.fields = fields;
    else if (name === "type" && last?.name === name && last.fields.text.length + fields.text.length <= TEXT_AT_ONCE)
      last.fields.text += fields.text;
    else if (queue.push({ name: name === "move" ? "pointer" : name, fields, isMove: name === "move" }) === 1) drain();
  };
}

/** @type {(surface: HTMLElement, image: HTMLImageElement, send: Function) => void} */
function takePointer(surface, image, send) {
  const wheel = [0, 0];
  let held = 0;
  const point = (event, buttons) => {
    const { left, top, width, height } = image.getBoundingClientRect();
    const scale = (at, side, pixels) => Math.max(0, Math.min(pixels - 1, Math.floor(at / side * pixels)));
    send(buttons === held ? "move" : "pointer", { value: scale(event.clientX - left, width, image.naturalWidth),
      extra: scale(event.clientY - top, height, image.naturalHeight), buttons });
    held = buttons;
  };
  surface.onpointerdown = surface.onpointerup = surface.onpointermove = surface.onpointercancel = (event) => {
    if (event.type === "pointerdown") surface.setPointerCapture(event.pointerId);
    // A finger moves a zoomed screen, which cancels its pointer. So only a tap is sent, once it is over.
    if (event.pointerType !== "touch" || !surface.closest(".zoomed")) point(event, event.buttons & 7);
    else if (event.type === "pointerup") [1, 0].forEach((buttons) => point(event, buttons));
  };
  surface.oncontextmenu = (event) => event.preventDefault();
  surface.addEventListener("wheel", (event) => {
    event.preventDefault();
    const [value, extra] = [event.deltaX, event.deltaY].map((delta, axis) => {
      const notches = Math.trunc(wheel[axis] += delta / (event.deltaMode ? 3 : NOTCH_PIXELS));
      wheel[axis] -= notches;
      return Math.max(-NOTCHES_MAX, Math.min(NOTCHES_MAX, notches));
    });
    if (value || extra) send("scroll", { value, extra });
  }, { passive: false });
}

/** The surface is a text area, so that pasting, dead keys, input methods and a phone's keyboard all work.
 * @type {(surface: HTMLTextAreaElement, send: Function, leave: () => void) => void} */
function takeKeys(surface, send, leave) {
  surface.onkeydown = (event) => {
    const { key, altKey, ctrlKey, metaKey, shiftKey } = event, letter = key.toLowerCase();
    const isShortcut = (altKey || ctrlKey || metaKey) && !event.getModifierState("AltGraph") && /^[ -~]$/.test(key);
    const isPaste = (ctrlKey || metaKey) && letter === "v";
    if (event.isComposing || isPaste || !(isShortcut || key in KEYSYMS)) return;
    event.preventDefault();
    const modifiers = altKey | ctrlKey << 1 | metaKey << 2 | shiftKey << 3;
    if (ctrlKey && altKey && letter === "h") leave();
    else send("key", { value: KEYSYMS[key] ?? letter.charCodeAt(0), extra: modifiers });
  };
  const flush = (event) => {
    if (event.isComposing) return;
    const characters = [...surface.value.replace(/(?![\t\n])\p{Cc}/gu, "")];
    surface.value = "";
    while (characters.length) send("type", { text: characters.splice(0, TEXT_AT_ONCE).join("") });
  };
  surface.addEventListener("input", flush);
  surface.addEventListener("compositionend", flush);
}

/** @type {(run: string, signal: AbortSignal) => HTMLElement} */
export function screenTab(run, signal) {
  const image = set(make("img"), { alt: "The box's screen", hidden: true }), address = make("div.address");
  const surface = set(make("textarea"), { ariaLabel: "The box's screen, which takes your keys", hidden: true,
    spellcheck: false, autocomplete: "off", autocapitalize: "off" });
  const pane = make("div.pane", make("div.glass", image, surface));
  const zoom = set(button("button.quiet", "Zoom", () => zoom.ariaPressed = String(pane.classList.toggle("zoomed"))),
    { ariaPressed: "false" });
  const screen = make("div.card.screen", make("div.bar", address, zoom), pane);
  const state = set(make("h3"), { role: "status" }), help = make("p.soft"), buttons = make("div.buttons");
  const controls = set(make("div.card.padded.controls", state, buttons, help), { hidden: true });
  const requests = requestList(signal), send = inputQueue(run);
  let mode, frame, unchanged = 0, changes = 0, wake = () => {};

  const modeButton = (tag, label, value) => button(tag, label, async () => {
    changes++;
    const answer = await get("mode", { run, value });
    changes++;
    showMode(answer.mode);
    hold(buttons);
    (mode === PERSON ? surface : buttons.firstChild).focus();
    wake();
  });

  function showMode(latest) {
    if (latest === mode || !MODES[latest]) return;
    const [tone, title, text] = MODES[mode = latest];
    [unchanged, controls.hidden] = [0, false];
    fill(state, make(`span.dot.${tone}`), title);
    fill(help, text);
    fill(buttons, mode === PERSON ? modeButton("button.primary", "Hand back", AGENT)
      : [mode === AGENT ? modeButton("button", "Pause", PAUSED) : modeButton("button", "Resume", AGENT),
        modeButton("button.primary", "Take over", PERSON)]);
    surface.hidden = !screen.classList.toggle("driven", mode === PERSON);
  }

  /** An answer that was asked for before a change of mode says nothing of the present one. */
  async function showFrame() {
    const before = changes, answer = await get("frame", { run, frame }, signal);
    if (before === changes) showMode(answer.mode);
    if (answer.picture) set(image, { src: answer.picture, hidden: false });
    if (address.shown !== answer.address) fill(set(address, { shown: answer.address }), answer.address);
    [frame, unchanged] = [answer.frame, answer.picture ? 0 : unchanged + 1];
    screen.classList.remove("stopped");
  }

  async function showFrames() {
    while (!signal.aborted && isGoing(store.runs.get(run) ?? {})) {
      if (!document.hidden) await showFrame().catch((error) => {
        fill(set(address, { shown: null }), error.message);
        screen.classList.add("stopped");
        unchanged = STILL_AFTER;
      });
      const isStill = document.hidden || (unchanged >= STILL_AFTER && mode !== PERSON) || screen.matches(".stopped");
      const pause = FRAME_MS[isStill ? "still" : mode === PERSON ? "driving" : "watching"];
      await new Promise((resolve) => setTimeout(wake = resolve, pause));
    }
    fill(address, "The run has ended.");
    screen.className = "card screen stopped";
    surface.hidden = controls.hidden = true;
  }

  takePointer(surface, image, send);
  takeKeys(surface, send, () => buttons.firstChild.focus());
  watch(() => requests.show(allRequests().filter((request) => request.run.id === run)), signal);
  showFrames();
  return make("div.live", screen, make("div.stack", controls, requests));
}
