// A receiver's stations: the figures of a day or a month, by province, kind and station, and one station's map.

import { alarmOf, titleOf } from "./causes.js";
import { byId, fill, html, keyed, visible } from "./dom.js";
import { dayMap } from "./maps.js";
import "./network-words.js";
import { clock, midnight, zoneAt } from "./time.js";
import { named, number, say, span } from "./words.js";

const pageSize = 100;
const refreshAfter = { day: 15e3, month: 600e3 };
const typingPause = 250;
const tones = { ok: "ok", silent: "critical", late: "warning", alarm: "warning", retired: "plain" };
const rates = ["output_rate", "arrival_rate", "in_time_rate"];

// What the reader has chosen. day is a time within the chosen day, or null for today.
const view = { day: null, unit: "day", sort: "state", limit: pageSize, province: "", station: "" };
let get, status, report, maps;
let asked = { query: "", at: -Infinity };

function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const control = (name, value, ...label) => set(html("button", label), { type: "button", "data-choose": name, "data-value": value });
const now = () => Date.parse(status.now);
const chosenDay = () => Math.min(view.day ?? now(), now());

function period(unit) {
  const monthOf = (time) => midnight(time, 1 - Number(clock(time, 8, 10)));
  const start = unit === "day" ? midnight(chosenDay(), 0) : monthOf(chosenDay());
  return [start, unit === "day" ? midnight(start, 1) : monthOf(midnight(start, 32))];
}

function queryOf(unit, more) {
  const [start, end] = period(unit);
  return String(new URLSearchParams({ from: new Date(start).toISOString(), to: new Date(end - 1).toISOString(), deadline: byId("deadline").value, ...more }));
}

const tableQuery = () => queryOf(view.unit, { search: byId("search").value, province: view.province, sort: view.sort });
const mapQuery = () => queryOf("day", { station: view.station });

// refreshNetwork does nothing on a station's page. It asks again when the reader has chosen otherwise, and after a while.
export async function refreshNetwork(getter, latest) {
  [get, status] = [getter, latest];
  byId("network").hidden = !status.network;
  byId("completeness").hidden = Boolean(status.network) && !status.series?.length;
  if (!status.network) return;
  if (!byId("search")) build();
  await Promise.all([refreshTables(), refreshMap()]);
}

async function refreshTables() {
  const query = `${tableQuery()}&limit=${view.limit}`;
  if (query === asked.query && performance.now() - asked.at < refreshAfter[view.unit]) return;
  const mine = (asked = { query, at: performance.now() });
  try {
    const answer = await get(`api/network?${query}`);
    if (mine === asked) report = answer;
  } catch (error) {
    mine.at = -Infinity;
    throw error;
  }
  if (mine === asked) show();
  byId("network").ariaBusy = mine !== asked;
}

async function refreshMap() {
  const query = mapQuery();
  const list = view.station && (await get(`api/network/maps?${query}`));
  if (query === mapQuery()) maps = { query, list };
  if (report) showStations();
}

function build() {
  const search = set(html("input"), { id: "search", type: "search", placeholder: say("search"), "aria-label": say("search") });
  const deadline = set(html("select", [1, 2, 5, 10, 30, 60, 180].map((n) => set(html("option", say("minutes", n)), { value: `${n}m` }))), { id: "deadline" });
  deadline.value = "5m";
  const part = (name, id) => set(html(name), { id });
  byId("network").append(
    html("div.heading", html("h2", say("network")), part("div.days", "period")),
    html("div.tools", search, html("label.soft", say("deadline"), " ", deadline), set(html("a", "CSV"), { id: "csv" })),
    part("div.table", "provinces"), part("div.table", "kinds"), part("div.table", "stations"));
  let typing;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(changed, typingPause);
  });
  deadline.addEventListener("change", changed);
  byId("network").addEventListener("click", ({ target }) => {
    const { choose, value } = target.closest("[data-choose]")?.dataset ?? {};
    if (!choose) return;
    choices[choose](value);
    changed();
  });
}

function changed() {
  byId("network").ariaBusy = `${tableQuery()}&limit=${view.limit}` !== asked.query;
  refreshNetwork(get, status).catch(console.warn);
}

function turn(unit, later) {
  const [start, end] = period(unit);
  const next = later ? end : start - 1;
  view.day = next >= midnight(now(), 0) ? null : next;
}

const choices = {
  unit: (unit) => (view.unit = unit),
  earlier: (unit) => turn(unit, false),
  later: (unit) => turn(unit, true),
  sort: (column) => (view.sort = view.sort === column ? `-${column}` : column),
  more: () => (view.limit *= 4),
  province: (code) => (view.province = view.province === code ? "" : code),
  station: (id) => (view.station = view.station === id ? "" : id),
};

function turner(unit) {
  const [start, end] = period(unit);
  return [
    set(control("earlier", unit, "‹"), { "aria-label": say("before") }),
    html("span", `${clock(start, 0, unit === "day" ? 10 : 7)} ${zoneAt(start)}`),
    set(control("later", unit, "›"), { "aria-label": say("after"), "aria-disabled": end > now() }),
  ];
}

// percent rounds down, so that 100% means all.
const percent = (rate) => (rate === null ? "–" : `${(Math.floor(rate * 1e4 + 1e-9) / 100).toFixed(2)}%`);
const count = (n, tone) => html(n && tone ? `td.number.marked.${tone}` : "td.number", number(n));
const rateCells = (row) => rates.map((name) => html("td.number", percent(row[name])));
const heading = (texts, numbers) => html("thead", html("tr", texts.map((text) => html("th", text)), numbers.map((text) => html("th.number", text))));
const column = (name) => say(`column ${name}`);

function show() {
  const units = ["day", "month"].map((unit) => set(control("unit", unit, say(unit === "day" ? "byDay" : "byMonth")), { "aria-pressed": unit === view.unit }));
  fill("period", units, turner(view.unit));
  byId("csv").href = `api/network.csv?${tableQuery()}`;

  const troubles = { silent: "silent", late: "late", alarm: "in_alarm" };
  const provinceRow = (row) => {
    const states = status.network.provinces.filter((p) => p.province === (row.province ?? p.province) && p.province === (view.province || p.province));
    return keyed(row.province ?? "", html("tr",
      html("td", set(control("province", row.province ?? "", row.province ?? say("allProvinces")), { "aria-pressed": row.province === view.province })),
      count(row.stations),
      Object.entries(troubles).map(([state, key]) => (byId("search").value ? html("td.number", "–") : count(states.reduce((sum, p) => sum + p[key].count, 0), tones[state]))),
      rateCells(row)));
  };
  fill("provinces", html("table",
    heading([column("province")], [column("stations"), ...Object.keys(troubles).map((state) => say(`station ${state}`)), ...rates.map(column)]),
    html("tbody", [...report.provinces, report.total].map(provinceRow))));

  const kinds = report.kinds.filter((row) => !row.province);
  fill("kinds", kinds.length > 0 && html("table",
    heading([column("kind")], [column("stations"), ...[..."NWXM"].map((letter) => say(letter === "M" ? "causeUnknown" : letter)), ...rates.map(column)]),
    html("tbody", kinds.map((row) => html("tr",
      html("td", named("kind", row.kind)), count(row.stations), count(row.never_observed), count(row.waiting), count(row.lost, "critical"), count(row.unknown), rateCells(row))))));
  showStations();
  if (!performance.getEntriesByName("stations shown").length) performance.mark("stations shown");
}

function showStations() {
  const sorter = (name) => control("sort", name, column(name), { [name]: " ↑", [`-${name}`]: " ↓" }[view.sort]);
  const [texts, numbers] = [["station", "name", "province", "state", "heard", "version"], ["missing", ...rates]];
  const row = (s) => [
    keyed(s.station, set(html("tr.station",
      html("td", set(html("button", s.station), { type: "button", "aria-expanded": s.station === view.station })),
      html("td.text", visible(s.name ?? "")), html("td", s.province),
      html("td", html(`span.pill.${tones[s.state]}`, say(`station ${s.state}`))),
      html("td", s.heard ? say("ago", span((now() - Date.parse(s.heard)) / 1000)) : say("never")),
      html("td.text", visible(s.version ?? "–")), count(s.expected - s.arrived), rateCells(s)), { "data-choose": "station", "data-value": s.station })),
    s.station === view.station && keyed(`map ${s.station}`, html("tr.opened", set(html("td", details(s)), { colspan: texts.length + numbers.length }))),
  ];
  const [shown, all] = [report.stations.length, report.total.stations];
  fill("stations",
    html("table", heading(texts.map(sorter), numbers.map(sorter)), html("tbody", report.stations.map(row))),
    html("p.empty", all ? say("shownOf", shown, all) : say("noStations"), " ", shown < all && control("more", "", say("showMore"))));
}

function details(s) {
  const [start, end] = period("day");
  const list = maps?.query === mapQuery() && maps.list;
  const alarm = (a) => {
    const [entry] = alarmOf(a.source.split(" ")[0], a.id.split(":")[0], a.problem);
    return html("p", html(`span.pill.${a.severity === "critical" ? "critical" : "warning"}`, titleOf(entry) ?? say("station alarm")), " ", visible(`${a.source}: ${a.problem}`));
  };
  const map = (m) => html("div.map", html("div.name", html("div", named("kind", m.kind)), html("div.soft", visible(m.device || m.input))), dayMap(m, start, end));
  return html("div",
    (s.alarms ?? []).map(alarm),
    html("div.heading", html("p.soft", s.reported_at ? say("reported", clock(s.reported_at, 5, 16), s.backlog ?? 0) : say("noReports")), html("div.days", turner("day"))),
    list && (list.length ? list.map(map) : html("p.empty", say("noSeries"))),
    html("ul.legend", [..."TDNWXM"].map((letter) => html("li", html(`i.${letter}`), say(letter)))));
}
