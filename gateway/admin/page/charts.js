// The completeness map, and backlog and latency over time.

import { fill, html, svg } from "./dom.js";
import { delay, named, number, say, utc } from "./words.js";

export const hour = 3600e3;
const minute = 60e3;
const shownSeries = 16;
const worstLast = ".LBUM";

// showMaps draws the 24 hours that begin at start.
export function showMaps(maps, start, status) {
  const count = (map, letters) => [...map.slots].filter((slot) => letters.includes(slot)).length;
  const rows = maps.filter((map) => /[^.]/.test(map.slots)).map((map) => ({ ...map, missing: count(map, "MU") }));
  const shown = new Set([...rows].sort((a, b) => b.missing - a.missing).slice(0, shownSeries));
  rows.sort((a, b) => b.interval_seconds - a.interval_seconds || b.kind.localeCompare(a.kind));
  const hours = Array.from({ length: 24 }, (_, i) => html("span", utc(start + i * hour, 11, 13)));
  fill("maps",
    rows.filter((map) => shown.has(map)).map((map) => html("div.map", mapName(map, start, status), drawMap(map, start))),
    rows.length ? html("div.map", html("span"), html("div.hours", hours)) : html("p.empty", say("noSeries")),
    rows.length > shownSeries && html("p.empty", say("moreSeries", rows.length - shownSeries)));
}

function mapName(map, start, status) {
  const name = named("kind", map.kind);
  const source = [map.station !== status.station && map.station, map.device || map.input].filter(Boolean).join(" · ");
  // A slot counts as missing only once a later one has come, so a series that has stopped misses none.
  const step = map.interval_seconds * 1000;
  const newest = Date.parse(map.from) + (map.slots.replace(/\.+$/, "").length - 1) * step;
  const stopped = Math.min(Date.parse(status.now), start + 24 * hour) - newest > 2 * step + 10 * minute;
  const troubles = [map.missing && say("missingCount", map.missing), stopped && say("stopped", utc(newest, 11, 16))]
    .filter(Boolean).map((text) => [html("span.pill.warning", text), " "]);
  if (step >= hour) return html("div.name", html("span", name), " ", html("span.soft", source), " ", troubles);
  return html("div.name", html("div", name), html("div.soft", source), troubles.length ? troubles : html("span.pill.ok", say("complete")));
}

// drawMap gives each minute the worst state of the slots in it, and draws each run of a state as one box.
function drawMap(map, start) {
  const step = map.interval_seconds * 1000;
  const minutes = Array(24 * 60).fill(".");
  [...map.slots].forEach((slot, i) => {
    const time = Date.parse(map.from) + i * step - start;
    const first = step < hour ? Math.floor(time / minute) : Math.floor(time / hour) * 60;
    for (let m = Math.max(first, 0); m < Math.min(first + Math.ceil(Math.min(step, hour) / minute), minutes.length); m++) {
      if (worstLast.indexOf(slot) > worstLast.indexOf(minutes[m])) minutes[m] = slot;
    }
  });
  const shapes = [];
  for (let x = 0; x < 24; x++) {
    for (const run of minutes.slice(x * 60, x * 60 + 60).join("").matchAll(/([^.])\1*/g)) {
      const [from, length] = [start + x * hour + run.index * minute, run[0].length];
      const until = step < hour && length > 1 ? `–${utc(from + (length - 1) * minute, 11, 16)}` : "";
      shapes.push(svg("rect", { class: run[1], x, y: run.index, width: 1, height: length }, svg("title", {}, `${utc(from, 5, 16)}${until}  ${say(run[1])}`)));
    }
  }
  for (let x = 1; x < 24; x++) shapes.push(svg("line", { x1: x, x2: x, y1: 0, y2: 60 }));
  return svg("svg", { viewBox: "0 0 24 60", preserveAspectRatio: "none", class: step < hour ? "minutes" : "", role: "img", "aria-label": named("kind", map.kind) }, shapes);
}

const colours = ["#2f77d8", "#d97a1c", "#8e5bd0", "#1b9c84", "#cf4a86", "#7c8894"];

// showHistory ends each line at the present, so that the charts agree with the rest of the page.
export function showHistory(samples, status) {
  const present = status.sinks.map((s) => ({ time: status.now, sink: s.name, backlog: s.backlog, latency_seconds: s.latency_seconds, delivered: s.last && s.up }));
  const all = [...samples, ...present];
  fill("backlog", chart(all, all, (s) => s.backlog, roundCount, number));
  fill("latency", chart(all, all.filter((s) => s.delivered), (s) => s.latency_seconds, roundDelay, delay));
}

// The top of a scale is a round figure whose half is one too.
function round(n) {
  const magnitude = 10 ** Math.floor(Math.log10(n));
  return magnitude * [1, 2, 4, 6, 8, 10].find((m) => m * magnitude >= n * 0.999);
}

const roundCount = (n) => round(Math.max(n, 10));

function roundDelay(seconds) {
  const unit = [86400, 3600, 60].find((size) => seconds > 2 * size) ?? 1;
  return unit * round(Math.max(seconds, 0.01) / unit);
}

function chart(all, samples, pick, roundUp, label) {
  if (!samples.length) return html("p.empty", say("noHistory"));
  const to = Date.parse(all[all.length - 1].time);
  const from = Math.min(Date.parse(all[0].time), to - 2 * minute);
  const top = roundUp(samples.reduce((most, s) => Math.max(most, pick(s)), 0));
  const point = (s) => `${(((Date.parse(s.time) - from) / (to - from)) * 1000).toFixed(1)} ${(100 - (pick(s) / top) * 100).toFixed(1)}`;
  const sinks = [...new Set(all.map((s) => s.sink))];
  const colour = (i) => colours[i % colours.length];
  const lines = sinks.map((sink, i) => {
    const points = samples.filter((s) => s.sink === sink).map(point);
    const path = (through, name) => svg("path", { d: `M${through[0]}L${through.join("L")}`, stroke: colour(i), class: name });
    return points.length > 0 && [path(points, "line"), path(points.slice(-1), "end")];
  });
  const keys = sinks.map((sink, i) => {
    const swatch = html("i");
    swatch.style.background = colour(i);
    return html("li", swatch, sink);
  });
  return [
    html("div.chart",
      html("div.scale", html("span", label(top)), html("span", label(top / 2)), html("span", "0")),
      svg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none" }, svg("path", { class: "grid", d: "M0 0H1000M0 50H1000M0 100H1000" }), lines),
      html("div.times", [from, (from + to) / 2, to].map((time) => html("span", utc(time, 11, 16))))),
    html("ul.legend", keys),
  ];
}
