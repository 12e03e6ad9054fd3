// Calls to the console (calls.c), and the keys that they need (admission.h).

/** The secret lasts only as long as the console, and no other server has had this origin. */
let keys = JSON.parse(localStorage.getItem("keys"));

/** The server has refused the secret, or is not the console that this page was opened with. */
export class Shut extends Error {}

/** @type {(name: string, secret: string, fields?: object, signal?: AbortSignal) => Promise<Response>} */
function post(name, secret, fields = {}, signal = undefined) {
  const body = new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined));
  const headers = { Authorization: `Bearer ${secret}` };
  return fetch(`/api/${name}`, { method: "POST", headers, body, signal, credentials: "omit", redirect: "error" });
}

/** Takes the secret or the ticket out of the link. Says whether the page now has a secret.
 * @type {() => Promise<boolean>} */
export async function enter() {
  const [, kind, given] = location.hash.match(/^#(secret|ticket)=(\w*)/) ?? [];
  if (!kind) return keys !== null;
  history.replaceState(null, "", "#/");
  const response = await post(kind === "ticket" ? "ticket" : "enter", given);
  if (!response.ok) return keys !== null;
  keys = { secret: kind === "ticket" ? await response.text() : given, proof: response.headers.get("Console-Proof") };
  localStorage.setItem("keys", JSON.stringify(keys));
  return true;
}

/** Gives `take` the answer (answer.h) piece by piece. Returns what the call said, or throws that.
 * @type {(name: string, fields: object, take: (text: string) => void, signal?: AbortSignal) => Promise<string>} */
export async function read(name, fields, take, signal) {
  const response = await post(name, keys.secret, fields, signal);
  if (response.headers.get("Console-Proof") !== keys.proof) throw new Shut("The console has refused this call.");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let end = null;
  try {
    for (let piece; !(piece = await reader.read()).done;) {
      const [text, rest = null] = end === null ? piece.value.split("\0") : ["", end + piece.value];
      end = rest;
      take(text);
    }
  } finally {
    reader.cancel().catch(() => {});
  }
  if (!end?.endsWith("\n")) throw new TypeError("The console's answer was cut off."); // as fetch would
  const { status, said } = JSON.parse(end);
  const message = said.replace(/^motte: /gm, "").trimEnd();
  if (status) throw new Error(message || `The command ended with status ${status}.`);
  return message;
}

/** For an answer that is lines of JSON.
 * @type {(name: string, fields: object, take: (line: object) => void, signal?: AbortSignal) => Promise<string>} */
export function follow(name, fields, take, signal) {
  let begun = "";
  return read(name, fields, (text) => {
    const lines = text.split("\n");
    lines[0] = begun + lines[0];
    begun = lines.pop();
    for (const line of lines) take(JSON.parse(line));
  }, signal);
}

/** For an answer that is one JSON value.
 * @type {(name: string, fields: object, signal?: AbortSignal) => Promise<any>} */
export async function get(name, fields, signal) {
  let all = "";
  await read(name, fields, (text) => all += text, signal);
  return JSON.parse(all);
}

/** For a call that does something. Returns what it said.
 * @type {(name: string, fields: object) => Promise<string>} */
export const act = (name, fields) => read(name, fields, () => {});
