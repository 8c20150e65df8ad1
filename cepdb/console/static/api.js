// Talking to the server: one question, a change, and questions that are asked again and again.

import { fill, h, toast } from "./dom.js";

class Outage extends Error {}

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
  throw response.status === 503 ? new Outage(`The database is not answering: ${cause.split("\n")[0]}`) : new Error(cause);
}

export const ask = async (name, body = {}, signal = null) => JSON.parse(await send(name, body, signal));

/** Makes a change, says how it went, and returns whether it was made. */
export async function change(name, body, done) {
  try {
    await send(name, body);
    toast(done);
    return true;
  } catch (error) {
    toast(error.message, true);
    return false;
  }
}

/**
 * Keeps `show` supplied with the answer, whenever it differs, until `signal` aborts. `body()` gives the question, or
 * null for none yet. An answer that takes over `patience` milliseconds counts as an outage.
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
      const question = document.hidden && last ? null : body();
      const text = question && (await send(name, question, patience ? AbortSignal.timeout(patience) : signal));
      if (text && text !== last && !signal?.aborted) show(JSON.parse((last = text)));
      // A costly question is asked less often, so that an open page takes a small share of the database.
      // One slow answer is not enough: the first often pays for the server's warming up.
      const took = performance.now() - started;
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

/** An outage has its own banner. */
function complain(error) {
  if (!(error instanceof Outage)) toast(error.message, true);
}

/** For `failed`: says in place why there is nothing to show. */
export const explainIn = (element) => (error) => {
  if (!(error instanceof Outage)) fill(element, h("p.notice.bad", {}, error.message));
};
