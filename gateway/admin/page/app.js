// Asks the daemon for its state every few seconds, while the page is in view.

import { hour, showHistory, showMaps } from "./charts.js";
import { byId, fill } from "./dom.js";
import { beingRead, showBulletins, showCommands } from "./lists.js";
import { showStatus, showVerdict } from "./status.js";
import { chinese, say, utc } from "./words.js";

const pause = 3000;
const day = 24 * hour;
const daysKept = 31;

let status;
let daysBack = 0;
let history = { samples: [], asked: -Infinity };

async function get(path) {
  const abort = new AbortController();
  setTimeout(() => abort.abort(), 15000);
  const response = await fetch(`api/${path}`, { signal: abort.signal });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) ?? [];
}

// The map ends with the present hour, unless by the devices' own clocks nothing lies in that day.
function mapEnd() {
  const now = Date.parse(status.now);
  const newest = (status.series ?? []).map((s) => Date.parse(s.last));
  const near = newest.filter((time) => Math.abs(time - now) < day - hour);
  const end = near.length || !newest.length ? Math.max(now, ...near) : Math.max(...newest);
  return Math.floor(end / hour + 1) * hour - daysBack * day;
}

async function refreshMaps() {
  const end = mapEnd();
  const maps = await get(`completeness?from=${new Date(end - day).toISOString()}&to=${new Date(end - 1).toISOString()}`);
  if (end !== mapEnd()) return; // the reader has turned the page meanwhile
  showMaps(maps, end - day, status);
  fill("day", `${utc(end - day, 5, 16)} – ${utc(end, 5, 16)} UTC`);
  byId("later").disabled = daysBack === 0;
  byId("earlier").disabled = daysBack === daysKept - 1;
}

async function refreshHistory() {
  if (performance.now() - history.asked > 60000) history = { samples: await get("history"), asked: performance.now() };
  showHistory(history.samples, status);
}

async function refreshList(id, path, show) {
  const list = beingRead(id) || (await get(path));
  if (!beingRead(id) && list !== true) show(list);
}

async function refresh() {
  status = await get("status");
  showStatus(status);
  byId("held-card").hidden = !status.spool.held;
  await Promise.all([
    refreshMaps(),
    refreshHistory(),
    refreshList("recent", "bulletins", (list) => showBulletins("recent", list)),
    status.spool.held && refreshList("held", "bulletins?held", (list) => showBulletins("held", list)),
    refreshList("commands", "commands?newest=30", showCommands),
  ]);
}

async function keepFresh() {
  const main = document.querySelector("main");
  try {
    await refresh();
    main.className = "fresh";
  } catch (error) {
    console.warn(error);
    showVerdict("critical", say("unreachable"), say("unreachableHint"));
    main.className = "stale";
  }
  // A hidden page gets no animation frames, and so leaves the daemon in peace.
  setTimeout(() => requestAnimationFrame(keepFresh), pause);
}

document.documentElement.lang = chinese ? "zh-CN" : "en";
for (const element of document.querySelectorAll("[data-say]")) element.textContent = say(element.dataset.say);
fill("language", say("otherLanguage"));
byId("language").onclick = () => location.assign(`?lang=${chinese ? "en" : "zh"}`);
for (const [id, days] of [["earlier", 1], ["later", -1]]) {
  byId(id).title = byId(id).ariaLabel = say(id);
  byId(id).onclick = () => {
    daysBack = Math.max(0, daysBack + days);
    refreshMaps();
  };
}
keepFresh();
