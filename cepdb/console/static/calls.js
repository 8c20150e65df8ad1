// An action call, with its button to retry.

import { change } from "./api.js";
import { badge, button, h, quiet } from "./dom.js";
import { counted } from "./format.js";

export function callRow(call, mayWrite, retried, ...more) {
  const retry = async () => (await change("retry", { id: call.id }, "The call is due again.")) && retried();
  const canRetry = mayWrite && (call.status === "failed" || (call.status === "pending" && call.attempts > 0));
  return h(
    "div.row",
    {},
    h("span.line", {}, h("code.name", {}, `${call.action}(${call.arguments})`), badge(call.status), canRetry && button("Retry", retry)),
    quiet(counted(call.attempts, "attempt"), more),
    call.last_error && h("p.bad", {}, call.last_error),
  );
}
