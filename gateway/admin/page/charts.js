// Backlog and latency over time.

import { fill, html, svg } from "./dom.js";
import { clock, minute } from "./time.js";
import { delay, number, say } from "./words.js";

const colours = 6; // style.css has a class for each

// showHistory ends each line at the present, so that the charts agree with the rest of the page.
export function showHistory(samples, status) {
  const present = status.sinks.map((s) => ({ time: status.now, sink: s.name, backlog: s.backlog, latency_seconds: s.latency_seconds, delivered: s.last && s.up }));
  const all = [...samples, ...present];
  const peak = (s) => s.peak ?? s.backlog;
  const worst = all.reduce((most, s) => (peak(s) > peak(most) ? s : most), { backlog: 0 });
  fill("backlog", chart(all, all, peak, roundCount, number), worst.time && html("p.soft", say("peak", peak(worst), worst.sink, clock(worst.time, 5, 16))));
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
  const colour = (i) => `colour${i % colours}`;
  const lines = sinks.map((sink, i) => {
    const points = samples.filter((s) => s.sink === sink).map(point);
    const path = (through, name) => svg("path", { d: `M${through[0]}L${through.join("L")}`, class: `${name} ${colour(i)}` });
    return points.length > 0 && [path(points, "line"), path(points.slice(-1), "end")];
  });
  const keys = sinks.map((sink, i) => html("li", html(`i.${colour(i)}`), sink));
  return [
    html("div.chart",
      html("div.scale", html("span", label(top)), html("span", label(top / 2)), html("span", "0")),
      svg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none" }, svg("path", { class: "grid", d: "M0 0H1000M0 50H1000M0 100H1000" }), lines),
      html("div.times", [from, (from + to) / 2, to].map((time) => html("span", clock(time, 11, 16))))),
    html("ul.legend", keys),
  ];
}
