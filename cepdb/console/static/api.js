// Talking to the server: one question, a change, and questions that are asked again and again.

import { fill, h } from "../shared/dom.js";
import { toast } from "./toast.js";

export class Outage extends Error {}
class Conflict extends Error {}

const underWay = new Set();

/** Pending while a pointer is pressed. A click is lost if its target moves or goes between the press and the release. */
let released = null;
let release = () => {};
addEventListener("pointerdown", () => (release(), (released = new Promise((resolve) => (release = resolve)))), true);
for (const type of ["pointerup", "pointercancel", "contextmenu", "change"]) addEventListener(type, () => setTimeout(release), true);
// A menu that the press opened may keep the release to itself.
addEventListener("pointermove", ({ buttons }) => buttons || release(), true);

async function send(name, body, signal) {
  let response, text;
  try {
    const headers = { "Content-Type": "application/json" };
    response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(body), signal });
    text = await response.text();
  } catch (error) {
    throw error.name === "AbortError" ? error : new Outage(`The ${error.name === "TimeoutError" ? "database" : "console's server"} is not answering.`);
  }
  if (response.ok) return text;
  const cause = response.headers.get("Content-Type") === "application/json" ? JSON.parse(text).error : text;
  if (response.status === 503) throw new Outage(`The database is not answering: ${cause.split("\n")[0]}`);
  throw new (response.status === 409 ? Conflict : Error)(cause);
}

export const ask = async (name, body = {}, signal = null) => JSON.parse(await send(name, body, signal));

/**
 * Makes a change, says how it went, and returns whether it was made. `done` is text, or makes it from the answer. If
 * the change would overwrite someone's work, `conflicted` is told why. The second of a double click is dropped.
 */
export async function change(name, body, done, conflicted) {
  const key = JSON.stringify([name, body]);
  if (underWay.has(key)) return false;
  underWay.add(key);
  try {
    const answer = await ask(name, body);
    toast(typeof done === "string" ? done : done(answer));
    return true;
  } catch (error) {
    if (error instanceof Conflict) conflicted(error.message);
    else toast(error.message, true);
    return false;
  } finally {
    underWay.delete(key);
  }
}

/**
 * Keeps `show` supplied with the answer and its question, whenever they differ, until `signal` aborts. `body()` gives the
 * question, or null for none yet. An answer that takes over `patience` milliseconds counts as an outage.
 * Returns a function that asks again at once.
 */
export function watch(name, body, show, { signal, every = 1500, restFactor = 5, patience, failed = complain } = {}) {
  let timer, last, isAsking, isStale;
  let tookBefore = 0;
  function soon() {
    clearTimeout(timer);
    isStale = isAsking;
    if (!isAsking) timer = setTimeout(round);
  }
  async function round() {
    if (signal?.aborted) return;
    [isAsking, isStale] = [true, false];
    const started = performance.now();
    let pause = every;
    try {
      const isPaused = document.hidden && last;
      const question = isPaused ? null : body();
      if (!question && !isPaused) last = null;
      const text = question && (await send(name, question, patience ? AbortSignal.timeout(patience) : signal));
      const both = JSON.stringify(question) + text;
      const took = performance.now() - started;
      if (text && both !== last) {
        await released;
        if (!signal?.aborted) (last = both), show(JSON.parse(text), question);
      }
      // A costly question is asked less often, so that an open page takes a small share of the database.
      // One slow answer is not enough: the first often pays for the server's warming up.
      pause = Math.max(every, restFactor * Math.min(took, tookBefore));
      tookBefore = took;
    } catch (error) {
      last = null;
      if (!signal?.aborted) failed(error);
    }
    isAsking = false;
    timer = setTimeout(round, isStale ? 0 : pause);
  }
  soon();
  return soon;
}

/** For `failed`: passes on the cause of anything but an outage, which has its own banner. */
export const whenRefused = (tell) => (error) => error instanceof Outage || tell(error.message);

const complain = whenRefused((cause) => toast(cause, true));

/** For `failed`: says in place why there is nothing to show. */
export const explainIn = (element) => whenRefused((cause) => fill(element, h("p.notice.bad", {}, cause)));
