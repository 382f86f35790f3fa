// The verdict, the alarms, the five answers, and the inputs and sinks.

import { byId, fill, html, svg } from "./dom.js";
import { adviceFor, bytes, chinese, named, number, say, span, utc } from "./words.js";

const marks = { ok: "M7 12.5l3.3 3.3L17 9", warning: "M12 6.5V13M12 17v.1", critical: "M8.5 8.5l7 7M15.5 8.5l-7 7" };
const total = (list, pick) => list.reduce((sum, item) => sum + pick(item), 0);
const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export function showVerdict(tone, title, detail) {
  byId("verdict").className = tone;
  const mark = svg("svg", { viewBox: "0 0 24 24" }, svg("circle", { cx: 12, cy: 12, r: 12 }), svg("path", { d: marks[tone] }));
  fill("verdict", mark, html("div", html("strong", title), detail));
  document.title = dotted(title, byId("station").textContent, "Stationgate");
}

export function showStatus(status) {
  const age = (time) => span((Date.parse(status.now) - Date.parse(time)) / 1000);
  const alarms = status.alarms ?? [];
  const waiting = total(status.sinks, (s) => (s.fallback_for ? 0 : s.backlog));

  fill("station", say("station", status.station));
  fill("clock", `${utc(status.now, 0, 16)} UTC`);
  fill("footer", say("footer", status.version, age(status.started)));
  const count = say(["noAlarms", "oneAlarm"][alarms.length] ?? "alarms", alarms.length);
  showVerdict(status.verdict, say(status.verdict), [count, waiting ? say("safe", waiting) : say("allDelivered")].join(chinese ? "" : " "));
  fill("alarms", alarms.map((a) => alarm(a, age)));
  fill("tiles", tiles(status, waiting, age));
  fill("inputs", status.inputs.length ? status.inputs.map((i) => input(i, age)) : html("p.empty", say("noInputs")));
  fill("sinks", status.sinks.map((s) => sink(s, age)));
}

function alarm(a, age) {
  const [role, name] = a.source.split(" ");
  const [id] = a.id.split(":");
  const title = [named("source", role), name].filter(Boolean).join(" ") + (chinese ? "：" : ": ") + named("alarm", id);
  const advice = adviceFor(id, a.advice).split("`").map((text, i) => (i % 2 ? html("code", text) : text));
  return html("div.alarm",
    html("div.split", html("b", title), html("span.soft", say("since", age(a.since)))),
    html("p", a.problem),
    a.advice && html("p.advice", html("b", say("toDo")), advice));
}

function tiles(status, waiting, age) {
  const { inputs, spool } = status;
  const sinks = status.sinks.filter((s) => !s.removed && !s.fallback_for);
  const series = status.series ?? [];
  const tile = (title, value, note, tone) => html(tone ? `div.tile.${tone}` : "div.tile", html("h2", say(title)), html("strong", value), html("p.soft", note));
  const times = (list, key) => list.filter((item) => item[key]).map((item) => new Date(item[key])).sort((a, b) => a - b);
  const flow = (title, parts, note) => {
    const [last, up] = [times(parts, "last").pop(), parts.filter((p) => p.up).length];
    return tile(title, last ? say("ago", age(last.toISOString())) : say("never"), say(note, up, parts.length), up < parts.length && "critical");
  };
  const [oldest] = times(status.sinks, "oldest");
  const missing = total(series, (s) => s.missing + s.unfillable);
  const lasts = spool.full ? say("full") : spool.days_left > 3650 ? say("decade") : spool.days_left > 0 && span(spool.days_left * 86400);
  const room = bytes(spool.room_bytes);
  return [
    flow("comingIn", inputs, "inputsUp"),
    flow("goingOut", sinks, "sinksUp"),
    tile("waiting", number(waiting), waiting && oldest ? say("oldest", age(oldest.toISOString())) : say("heldCount", spool.held), waiting && status.verdict !== "ok" && "warning"),
    tile("missing", number(missing), say("backfilledCount", total(series, (s) => s.backfilled)), missing && "warning"),
    tile("disk", lasts || room, lasts ? say("room", room) : say("unknownYet"), spool.full && "critical"),
  ];
}

function part(p, role, ...lines) {
  const [tone, state] = p.removed ? ["warning", "removed"] : p.up ? ["ok", "up"] : ["critical", "down"];
  return html("div.part",
    html("div.split", html("span", html("b", p.name), html("span.soft", role)), html(`span.pill.${tone}`, say(state))),
    lines.map((line) => line && html("p.soft", line)));
}

const counters = (p) => Object.entries(p.counters ?? {}).filter(([, n]) => n).map(([name, n]) => `${name} ${number(n)}`);
const last = (p, age) => p.last && say("last", say("ago", age(p.last)));

const input = (i, age) =>
  part(i, i.type, dotted(say("accepted", i.accepted), i.repeats && say("repeats", i.repeats), i.held && say("heldCount", i.held), last(i, age), ...counters(i)));

const sink = (s, age) =>
  part(s, dotted(s.type, s.fallback_for && say("fallback", s.fallback_for)),
    dotted(say("delivered", s.delivered), say("waitingCount", s.backlog), s.held && say("heldCount", s.held), last(s, age), ...counters(s)),
    s.endpoints?.length > 1 && dotted(...s.endpoints.map((e) => `${e.name} ${say(e.up ? "up" : "down")}`)));
