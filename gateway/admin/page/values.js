// The newest of each value, with its age and a day's curve.

import { button, byId, fill, html, keyed, svg, visible, withCode } from "./dom.js";
import { clock, day } from "./time.js";
import { chinese, named, say, span } from "./words.js";

const firstFew = 8; // of each source, until the reader asks for all
const slots = 288;
const slotSeconds = 300;
const tones = { good: false, doubtful: "warning", wrong: "critical", missing: "warning" }; // any other quality is plain

const opened = new Set(); // the keys of the sources that show all their values
let report;

const keyOf = (source) => JSON.stringify([source.input, source.station, source.device, source.kind]);

export async function refreshValues(get) {
  report = await get(`api/values?curves=${opened.size ? 1e6 : firstFew}`);
  showValues();
}

export function toggleValues(pressed, get) {
  const key = pressed.closest(".source").dataset.key;
  if (!opened.delete(key)) opened.add(key);
  refreshValues(get).catch(console.warn);
}

function showValues() {
  const stations = new Set(report.sources.map((source) => source.station));
  const note = report.crowded ? "valuesCrowded" : report.partial && "valuesPartial";
  byId("values-card").hidden = !report.sources.length && !report.crowded;
  fill("values", report.sources.map((source) => group(source, stations.size > 1)), note && html("p.empty", withCode(say(note))));
}

function group(source, withStation) {
  const key = keyOf(source);
  const shown = opened.has(key) ? source.values : source.values.slice(0, firstFew);
  const stale = source.values.filter((v) => v.stale).length;
  return keyed(key, html("div.source",
    html("div.split",
      html("div", html("b", named("kind", source.kind)), " ",
        html("span.soft", [withStation && source.station, source.input, source.device].filter(Boolean).map(visible).join(" · ")), " ",
        stale > 0 && html("span.pill.warning", say("staleCount", stale))),
      source.values.length > firstFew && button("toggleValues", opened.has(key) ? say("fewerValues") : say("allValues", source.values.length))),
    html("div.values", shown.map(tile))));
}

function tile(v) {
  const name = (chinese ? v.name_zh : v.name) ?? "";
  const tone = v.quality && (tones[v.quality] ?? "plain");
  const pills = [v.stale && ["warning", say("staleValue")], tone && [tone, named("quality", v.quality)], v.raw && ["plain", say("rawValue")]];
  const element = html(`div.value${v.stale ? ".old" : ""}${v.quality === "wrong" ? ".wrong" : ""}`,
    html("div.label", name || visible(v.code), name && html("span.soft", ` ${visible(v.code)}`)),
    html("div.reading", html("strong", v.number === null ? visible(v.text ?? "–") : String(v.number)), v.number !== null && v.unit && ` ${visible(v.unit)}`),
    html("div.soft.age", say("ago", span(v.age_seconds)), pills.filter(Boolean).map(([colour, text]) => [" ", html(`span.pill.${colour}`, text)])),
    v.curve && curve(v));
  element.title = `${name} ${clock(Date.parse(v.observed))}`.trim();
  return keyed(v.code, element);
}

// curve draws each slot from its lowest reading to its highest, and leaves a gap where readings are lacking.
// The slots of a direction are not joined, since 359° and 1° are neighbours.
function curve(v) {
  const [low, high] = [Math.min(...v.curve.map((p) => p[1])), Math.max(...v.curve.map((p) => p[2]))];
  const y = (n) => (high === low ? 50 : 100 - ((n - low) / (high - low)) * 100).toFixed(1);
  const isDirection = /^(°|deg|degrees?)$/i.test(v.unit);
  const reach = isDirection ? 0 : Math.max(1, Math.ceil((1.5 * v.step_seconds) / slotSeconds) - 1);
  const d = v.curve.map(([x, from, to], i) => {
    const joined = i > 0 && x - v.curve[i - 1][0] <= reach;
    return `${joined ? "L" : "M"}${x} ${y(from)}${isDirection ? `h0M${x} ${y(to)}h0` : `V${y(to)}`}`;
  }).join("");
  const [lastX, lastLow, lastHigh] = v.curve.at(-1);
  const now = Date.parse(report.now);
  return html("div.curve",
    svg("svg", { viewBox: `0 0 ${slots - 1} 100`, preserveAspectRatio: "none", role: "img", "aria-label": say("curveRange", String(low), String(high)) },
      svg("path", { class: "grid", d: `M0 100H${slots - 1}` }), svg("path", { class: "line", d }),
      svg("path", { class: "end", d: `M${lastX} ${y(isDirection ? lastHigh : (lastLow + lastHigh) / 2)}h0` })),
    html("div.scale", html("span", String(high)), html("span", String(low))),
    html("div.times", [now - day, now - day / 2, now].map((time) => html("span", clock(time, 11, 16)))));
}
