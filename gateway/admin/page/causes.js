// Finds the wording of an alarm or a held reason in causes.json, whose form docs/page.md describes.

import { chinese } from "./words.js";

let table;

export function loadCauses(loaded) {
  table = loaded;
  for (const cause of [...table.errors, ...table.held]) cause.pattern = new RegExp(cause.match);
}

// What stands in quotes comes from a device or a user, and must not decide the cause.
const firstMatch = (causes, text) => causes.find((cause) => cause.pattern.test(text.replace(/"(\\.|[^"\\])*"/g, '""')));

export const titleOf = (cause) => cause && (chinese ? cause.zh : cause.en);

// alarmOf returns an alarm's entry and, if the alarm passes on an error, that error's. Either may be undefined.
export function alarmOf(role, id, problem) {
  const entry = [`${role} ${id}`, id].map((key) => table.alarms.find((alarm) => alarm.id === key)).find(Boolean);
  return [entry, entry?.errors && firstMatch(table.errors, problem)];
}

export const heldFor = (bulletin) => firstMatch(bulletin.held_by ? table.errors : table.held, bulletin.held);
