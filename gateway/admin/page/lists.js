// Bulletins with their envelopes, and commands with their results.

import { heldFor, titleOf } from "./causes.js";
import { byId, fill, html, keyed, visible, withCode } from "./dom.js";
import { clock } from "./time.js";
import { bytes, chinese, named, say } from "./words.js";

// A list stands still while one of its rows is open and being read. The style sheet then shows a note that says so.
export const beingRead = (id) => byId(id).querySelector("details[open]") !== null;

const row = (key, time, title, detail, tone, state, ...content) =>
  keyed(key, html("details", html("summary", html("span", clock(time)), html("span", title), detail, html(`span.pill.${tone}`, state)), html("div", content)));

const pairs = (list) => html("dl", list.map(([name, value]) => [html("dt", name), html("dd", visible(value))]));

export function showBulletins(id, bulletins) {
  fill(id, bulletins.length ? bulletins.map(bulletin) : html("p.empty", say("noBulletins")));
}

function bulletin(b) {
  const [tone, state] = b.held ? ["warning", "isHeld"] : b.owed ? ["plain", "isOwed"] : b.delivered ? ["ok", "isDelivered"] : ["plain", "isStored"];
  const cause = b.held && heldFor(b);
  const reason = b.held && visible([b.held_by, b.held].filter(Boolean).join(": "));
  const fate = [reason, b.delivered && say("deliveredTo", b.delivered.join(", ")), b.owed && say("owedTo", b.owed.join(", "))];
  const detail = b.held ? titleOf(cause) || reason : `${visible(b.filename)} · ${bytes(b.bytes)}`;
  return row(b.ticket, `${b.observed.replace(" ", "T")}Z`, named("kind", b.kind), html("span.soft", detail), tone, say(state),
    html("p", fate.filter(Boolean).join(" ")),
    b.held && html("p.advice", html("b", say("toDo")), withCode(heldAdvice(b, cause))),
    html("div", html("pre", visible(b.body)), b.dump && [html("p.soft", say("decoded", b.encoding)), html("pre.dump", b.dump)], b.cut && html("p.soft", say("cut"))),
    html("div", html("p.soft", say("envelope")), pairs(b.headers.map((h) => [h.Name, h.Value]))));
}

// heldAdvice says which of resend and drop is right. A sound bulletin is resent, and a damaged one is dropped.
function heldAdvice(b, cause) {
  const mend = cause?.mend ?? (b.held_by ? "refused" : "damaged");
  return say(`mend ${mend}`, b.held_by) + ((chinese && cause?.advice) || "");
}

export function showCommands(entries) {
  fill("commands", entries.length ? entries.map(command) : html("p.empty", say("noCommands")));
}

function command(c) {
  const tone = { done: "ok", waiting: "plain", running: "plain" }[c.state] ?? "warning";
  const facts = ["uuid", "line", "who", "sink", "input", "sent", "taken", "finished", "encoding", "reply_base64"].filter((key) => c[key]).map((key) => [key, c[key]]);
  const detail = html("span", html("span.mono", c.line), c.reply && html("span.soft", `  →  ${visible(c.reply.slice(0, 200))}`));
  return row(c.uuid, c.taken, `${c.who} (${c.sink ?? say("local")})`, detail, tone, named("state", c.state), pairs(facts), c.reply && html("pre", visible(c.reply)));
}
