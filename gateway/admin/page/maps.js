// The completeness of one calendar day: for each series a map, and a list of what did not come live.

import { button, fill, html, keyed, svg } from "./dom.js";
import { clock, hour, minute, zoneAt } from "./time.js";
import { named, say } from "./words.js";

const shownSeries = 16;
const worstLast = ".LTBDUNWXM";

const keyOf = (s) => JSON.stringify([s.input, s.station, s.device, s.kind, s.interval_seconds]);

// showMaps draws the day from start to end. Today has a row for every series that is not retired, with or without bulletins.
export function showMaps(maps, start, end, status, all) {
  const today = Date.parse(status.now) < end;
  const summaries = new Map((status.series ?? []).map((s) => [keyOf(s), s]));
  const rows = maps
    .map((map) => ({ ...map, series: summaries.get(keyOf(map)), missing: map.slots.replace(/[^MU]/g, "").length }))
    .filter((map) => /[^.]/.test(map.slots) || (today && map.series && !map.series.retired));
  const stopped = (map) => Number(today && map.series?.stopped === true);
  const shown = new Set([...rows].sort((a, b) => stopped(b) - stopped(a) || b.missing - a.missing).slice(0, all ? Infinity : shownSeries));
  rows.sort((a, b) => b.interval_seconds - a.interval_seconds || b.kind.localeCompare(a.kind));
  const row = (map) => keyed(keyOf(map), html("div.map", mapName(map, today, status), dayMap(map, start, end)));
  fill("maps",
    rows.length ? rows.filter((map) => shown.has(map)).map(row) : html("p.empty", say("noSeries")),
    rows.length > shown.size && html("p.empty", say("moreSeries", rows.length - shown.size), " ", button("allSeries", say("showAll"))));
}

// dayMap draws one series' day, with its hours and its ranges below it.
export function dayMap(map, start, end) {
  const hours = Math.ceil((end - start) / hour);
  return html("div", drawMap(map, start, hours), html("div.hours", Array.from({ length: hours }, (_, i) => html("span", clock(start + i * hour, 11, 13)))), ranges(map));
}

function mapName(map, today, status) {
  const source = [map.station !== status.station && map.station, map.device || map.input].filter(Boolean).join(" · ");
  const pills = [map.missing && ["warning", say("missingCount", map.missing)], today && map.series && standing(map, status)].filter(Boolean);
  return html("div.name", html("div", named("kind", map.kind)), html("div.soft", source),
    (pills.length ? pills : [["ok", say("complete")]]).map(([tone, text]) => [html(`span.pill.${tone}`, text), " "]));
}

// standing tells of a series that does not reach the present. Only the daemon knows whether that is a fault:
// a logger may deliver once an hour, and old files may have been imported.
function standing({ series, slots }, status) {
  const [now, last] = [Date.parse(status.now), Date.parse(series.last)];
  const when = clock(last, clock(last, 0, 10) === clock(now, 0, 10) ? 11 : 0, 16);
  if (series.retired) return ["plain", say("retired")];
  if (series.stopped) return ["critical", say("stopped", when)];
  return (now - last > 2000 * series.interval_seconds + 10 * minute || !/[^.]/.test(slots)) && ["plain", say("upTo", when)];
}

// ranges lists each run of slots that did not come live. Each line has its date and zone, so that it can be copied alone.
function ranges(map) {
  const step = map.interval_seconds * 1000;
  const length = step % minute ? 19 : 16;
  const lines = [...map.slots.matchAll(/([^.LT])\1*/g)].map(({ 0: run, 1: state, index }) => {
    const first = Date.parse(map.from) + index * step;
    const last = first + (run.length - 1) * step;
    const changed = zoneAt(first) === zoneAt(last) ? "" : ` ${zoneAt(first)}`;
    const until = run.length > 1 ? `${changed}–${clock(last, 11, length)}` : "";
    return html("li", html(`i.${state}`), `${clock(first, 0, length)}${until} ${zoneAt(last)} ${say(state)} (${run.length})`);
  });
  return lines.length > 0 && html("div.ranges", html("ul", lines), button("copy", say("copy")));
}

// drawMap gives each minute the worst state of the slots in it, and draws each run of a state as one box.
function drawMap(map, start, hours) {
  const step = map.interval_seconds * 1000;
  const minutes = Array(hours * 60).fill(".");
  [...map.slots].forEach((slot, i) => {
    const time = Date.parse(map.from) + i * step - start;
    const first = step < hour ? Math.floor(time / minute) : Math.floor(time / hour) * 60;
    for (let m = Math.max(first, 0); m < Math.min(first + Math.ceil(Math.min(step, hour) / minute), minutes.length); m++) {
      if (worstLast.indexOf(slot) > worstLast.indexOf(minutes[m])) minutes[m] = slot;
    }
  });
  const shapes = [];
  for (let x = 0; x < hours; x++) {
    for (const run of minutes.slice(x * 60, x * 60 + 60).join("").matchAll(/([^.])\1*/g)) {
      const [from, length] = [start + x * hour + run.index * minute, run[0].length];
      const until = step < hour && length > 1 ? `–${clock(from + (length - 1) * minute, 11, 16)}` : "";
      shapes.push(svg("rect", { class: run[1], x, y: run.index, width: 1, height: length }, svg("title", {}, `${clock(from, 5, 16)}${until}  ${say(run[1])}`)));
    }
  }
  for (let x = 1; x < hours; x++) shapes.push(svg("line", { x1: x, x2: x, y1: 0, y2: 60 }));
  return svg("svg", { viewBox: `0 0 ${hours} 60`, preserveAspectRatio: "none", class: step < hour ? "minutes" : "", role: "img", "aria-label": named("kind", map.kind) }, shapes);
}
