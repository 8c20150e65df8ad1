// Times as people type them. All are UTC.

import { h } from "../shared/dom.js";
import { iso } from "./format.js";

/** An ISO time, or null for no text. An end includes its whole second or, if it is a date alone, its whole day. */
export function readTime(text, isEnd = false) {
  if (!text?.trim()) return null;
  const [, day, minute, second = ":00"] = text.trim().match(/^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d)?)? ?(?:Z|UTC)?$/i) ?? [];
  const written = `${day}T${minute ? minute + second : isEnd ? "23:59:59" : "00:00:00"}`;
  const moment = Date.parse(`${written}Z`);
  // The browser would take 30 February for a day in March.
  if (Number.isNaN(moment) || !iso(moment).startsWith(written)) throw new Error(`"${text}" is not a time such as 2024-05-01 12:30.`);
  return written + (isEnd ? ".999999Z" : "Z");
}

/** A field that keeps its form from being sent while it holds anything but a time. */
export function timeInput(placeholder) {
  const input = h("input", { placeholder, title: "Such as 2024-05-01 12:30, in UTC", autocomplete: "off", oninput: () => setTime(input, input.value) });
  return input;
}

export function setTime(input, text) {
  if (input.value !== text) input.value = text;
  try {
    readTime(text);
    input.setCustomValidity("");
  } catch (error) {
    input.setCustomValidity(error.message);
  }
}
