// Bulletins with their envelopes, and commands with their results.

import { byId, fill, html, visible } from "./dom.js";
import { bytes, named, say, utc } from "./words.js";

// A list stands still while one of its rows is open and being read.
export const beingRead = (id) => byId(id).querySelector("details[open]") !== null;

const row = (time, title, detail, tone, state, ...content) =>
  html("details", html("summary", html("span", time), html("span", title), detail, html(`span.pill.${tone}`, state)), html("div", content));

const pairs = (list) => html("dl", list.map(([name, value]) => [html("dt", name), html("dd", visible(value))]));

export function showBulletins(id, bulletins) {
  fill(id, bulletins.length ? bulletins.map(bulletin) : html("p.empty", say("noBulletins")));
}

function bulletin(b) {
  const [tone, state] = b.held ? ["warning", "isHeld"] : b.owed ? ["plain", "isOwed"] : b.delivered ? ["ok", "isDelivered"] : ["plain", "isStored"];
  const reason = b.held && visible([b.held_by, b.held].filter(Boolean).join(": "));
  const fate = [reason, b.delivered && say("deliveredTo", b.delivered.join(", ")), b.owed && say("owedTo", b.owed.join(", "))];
  return row(b.observed, named("kind", b.kind), html("span.soft", reason || `${visible(b.filename)} · ${bytes(b.bytes)}`), tone, say(state),
    html("p", fate.filter(Boolean).join(" ")),
    pairs(b.headers.map((h) => [h.Name, h.Value])),
    html(b.binary ? "pre.dump" : "pre", visible(b.body), b.cut && `\n${say("cut")}`));
}

export function showCommands(entries) {
  fill("commands", entries.length ? entries.map(command) : html("p.empty", say("noCommands")));
}

function command(c) {
  const tone = { done: "ok", waiting: "plain", running: "plain" }[c.state] ?? "warning";
  const facts = ["uuid", "line", "who", "sink", "input", "sent", "taken", "finished"].filter((key) => c[key]).map((key) => [key, c[key]]);
  const detail = html("span", html("span.mono", c.line), c.reply && html("span.soft", `  →  ${visible(c.reply.slice(0, 200))}`));
  return row(utc(c.taken), `${c.who} (${c.sink ?? say("local")})`, detail, tone, named("state", c.state), pairs(facts), c.reply && html("pre", visible(c.reply)));
}
