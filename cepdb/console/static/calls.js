// An action call, with its button to retry.

import { badge, button, h, quiet } from "../shared/dom.js";
import { change } from "./api.js";
import { counted, time } from "./format.js";

function outcome({ status, is_void }) {
  if (is_void && (status === "cancelled" || status === "pending")) return "Its match was retracted, so the call is cancelled and not made.";
  if (status === "cancelled") return "It is no longer needed, so the call is cancelled and not made.";
  return { done: "The call has been made.", running: "The call is being made.", failed: "The call failed again." }[status] ?? "The call is due again.";
}

function outlook({ status, is_void, due_at }) {
  if (is_void && status === "failed") return " · its match was retracted";
  if (status !== "pending") return "";
  return is_void ? " · its match was retracted, so a worker will cancel it" : ` · next at ${time(due_at)}`;
}

export function callRow(call, mayWrite, retried, ...more) {
  const { id, status, attempts, is_void, last_error } = call;
  // Retrying is also how a retracted match's call is cancelled.
  const retry = async () => (await change("retry", { id }, outcome)) && retried();
  const canRetry = mayWrite && (status === "failed" || (status === "pending" && attempts > 0 && !is_void));
  const isOver = status === "done" || status === "cancelled";
  const state = last_error && !isOver && status !== "failed" && !is_void ? "retrying" : status;
  return h(
    "div.row",
    { "data-key": `call ${id}` },
    h("span.line", {}, h("code.name", {}, `${call.action}(${call.arguments})`), badge(state), canRetry && button(is_void ? "Cancel" : "Retry", retry, { "data-key": `retry ${id}` })),
    quiet(call.host && `To ${call.host} · `, counted(attempts, "attempt"), outlook(call), more),
    last_error && (isOver ? quiet(`An earlier attempt failed: ${last_error}`) : h("p.bad.words", {}, last_error)),
  );
}
