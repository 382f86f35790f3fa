// The verdict, the alarms, the five answers, and the inputs and sinks.

import { alarmOf, titleOf } from "./causes.js";
import { byId, fill, html, keyed, svg, withCode } from "./dom.js";
import { clock, zoneAt } from "./time.js";
import { bytes, chinese, named, number, say, span } from "./words.js";

const marks = { ok: "M7 12.5l3.3 3.3L17 9", warning: "M12 6.5V13M12 17v.1", critical: "M8.5 8.5l7 7M15.5 8.5l-7 7", unknown: "M7 12h.1M12 12h.1M17 12h.1" };
const tones = { up: "ok", starting: "plain", silent: "critical", stalled: "critical", down: "critical", removed: "warning" };
const total = (list, pick) => list.reduce((sum, item) => sum + pick(item), 0);
const dotted = (...parts) => parts.filter(Boolean).join(" · ");

const mark = (tone) => svg("svg", { class: "mark", viewBox: "0 0 24 24" }, svg("circle", { cx: 12, cy: 12, r: 12 }), svg("path", { d: marks[tone] }));
const sourceName = (source) => source.replace(/^\S+/, (role) => named("source", role));

export function showVerdict(tone, title, detail) {
  byId("verdict").className = tone;
  fill("verdict", mark(tone), html("div", html("strong", title), detail));
  document.title = dotted(title, byId("station").textContent, "Stationgate");
}

export function showStatus(status) {
  const age = (time) => span((Date.parse(status.now) - Date.parse(time)) / 1000);
  const alarms = [...(status.alarms ?? [])].sort((a, b) => (b.severity === "critical") - (a.severity === "critical"));
  const { waiting, unknown } = status;

  fill("station", status.station ? say("station", status.station) : say("receiver"));
  fill("clock", clock(status.now, 0, 16));
  fill("zone", zoneAt(status.now));
  fill("footer", say("footer", status.version, age(status.started), zoneAt(status.now)));
  showVerdict(status.verdict, say(status.verdict), [
    say(["noAlarms", "oneAlarm"][alarms.length] ?? "alarms", alarms.length),
    unknown.length && say("waitsFor", unknown.map(sourceName).join(chinese ? "、" : ", ")),
    waiting ? say("safe", waiting) : say("allDelivered"),
  ].filter(Boolean).join(chinese ? "" : " "));
  // A nation has dozens of alarms about its provinces, and the table of provinces has them all.
  const ofProvinces = alarms.filter((a) => a.source.startsWith("province "));
  fill("alarms", [...alarms.filter((a) => !ofProvinces.includes(a)), ...ofProvinces.slice(-3)].map((a) => alarm(a, age)));
  fill("tiles", tiles(status, age));
  fill("inputs", status.inputs.length ? status.inputs.map((i) => input(i, age)) : html("p.empty", say("noInputs")));
  fill("sinks", status.sinks.map((s) => sink(s, age)));
}

// alarm shows the daemon's own English text under a title in the reader's language. An alarm that causes.json lacks has only that text.
function alarm(a, age) {
  const [[role], [id]] = [a.source.split(" "), a.id.split(":")];
  const [entry, cause] = alarmOf(role, id, a.problem);
  const title = sourceName(a.source) + (chinese ? "：" : ": ") + dotted(titleOf(entry) ?? id, titleOf(cause));
  const advice = (chinese && (cause?.advice || entry?.advice)) || a.advice;
  return keyed(`${a.source} ${a.id}`, html(`div.alarm.${a.severity}`,
    html("div.split", html("b", mark(a.severity), title), html("span.soft", html("span.pill", say(`severity ${a.severity}`)), " ", say("since", age(a.since)))),
    html("p", a.problem),
    advice && html("p.advice", html("b", say("toDo")), withCode(advice))));
}

function tiles(status, age) {
  const { inputs, spool, waiting } = status;
  const sinks = status.sinks.filter((s) => !s.removed && !s.fallback_for);
  const series = status.series ?? [];
  const tile = (title, value, note, tone) => html(tone ? `div.tile.${tone}` : "div.tile", html("h2", say(title)), html("strong", value), html("p.soft", note));
  const times = (list, key) => list.filter((item) => item[key]).map((item) => new Date(item[key])).sort((a, b) => a - b);
  const flow = (title, last, parts, note) => {
    const up = parts.filter((p) => p.state === "up").length;
    return tile(title, last ? say("ago", age(last)) : say("never"), say(note, up, parts.length), parts.some((p) => tones[p.state] === "critical") && "critical");
  };
  const [oldest] = times(status.sinks, "oldest");
  const missing = total(series, (s) => s.missing + s.unfillable);
  const provinces = status.network?.provinces;
  const silent = total(provinces ?? [], (p) => p.silent.count);
  const lasts = spool.full ? say("full") : spool.days_left > 3650 ? say("decade") : spool.days_left > 0 && span(spool.days_left * 86400);
  const room = bytes(spool.room_bytes);
  return [
    flow("comingIn", times(inputs, "last").pop()?.toISOString(), inputs, "inputsUp"),
    flow("goingOut", status.last_delivered, sinks, "sinksUp"),
    tile("waiting", number(waiting), waiting && oldest ? say("oldest", age(oldest.toISOString())) : say("heldCount", spool.held), waiting && status.verdict !== "ok" && "warning"),
    provinces && !series.length
      ? tile("silentStations", number(silent), say("ofStations", total(provinces, (p) => p.stations)), silent && "warning")
      : tile("missing", number(missing), say("backfilledCount", total(series, (s) => s.backfilled)), missing && "warning"),
    tile("disk", lasts || room, lasts ? say("room", room) : say("unknownYet"), spool.full && "critical"),
  ];
}

function part(p, role, ...lines) {
  const state = p.removed ? "removed" : p.state;
  const tone = p.fallback_for && tones[state] === "critical" ? "warning" : tones[state];
  return html("div.part",
    html("div.split", html("span", html("b", p.name), html("span.soft", role)), html(`span.pill.${tone}`, say(state))),
    lines.map((line) => line && html("p.soft", line)));
}

const counters = (p) => Object.entries(p.counters ?? {}).filter(([name, n]) => n && name !== "wire_bytes").map(([name, n]) => `${name} ${number(n)}`);
const last = (p, age) => p.last && say("last", say("ago", age(p.last)));

const input = (i, age) =>
  part(i, i.type, dotted(say("accepted", i.accepted), i.repeats && say("repeats", i.repeats), i.held && say("heldCount", i.held), last(i, age), ...counters(i)));

const sink = (s, age) =>
  part(s, dotted(s.type, s.fallback_for && say("fallback", s.fallback_for)),
    dotted(say("delivered", s.delivered), say("waitingCount", s.backlog), s.held && say("heldCount", s.held), last(s, age), ...counters(s)),
    s.wire && say("wire", bytes(s.wire.today_bytes), bytes(s.wire.month_bytes)),
    s.endpoints?.length > 1 && dotted(...s.endpoints.map((e) => `${e.name} ${say(e.up ? "up" : "down")}`)));
