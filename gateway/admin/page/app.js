// Asks the daemon for its state every few seconds, and carries out what the reader asks for.

import { loadCauses } from "./causes.js";
import { showHistory } from "./charts.js";
import { byId, fill, withCode } from "./dom.js";
import { beingRead, showBulletins, showCommands } from "./lists.js";
import { showMaps } from "./maps.js";
import { refreshNetwork } from "./network.js";
import { showStatus, showVerdict } from "./status.js";
import { clock, midnight, minute, setZone, zoneAt } from "./time.js";
import { refreshValues, toggleValues } from "./values.js";
import { chinese, say } from "./words.js";

const pause = 3000;
const lateAfter = 2000; // a status that takes longer is no longer vouched for
const giveUpAfter = 15000;
const daysKept = 31;

const query = new URLSearchParams(location.search);
const inStationZone = query.get("zone") === "station";
const main = document.querySelector("main");
let status;
let daysBack = 0;
let allSeries = false;
let history = { samples: [], asked: -Infinity };

async function get(path) {
  const abort = new AbortController();
  setTimeout(() => abort.abort(), giveUpAfter);
  const response = await fetch(path, { signal: abort.signal });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) ?? [];
}

async function refreshMaps() {
  const [asked, now] = [daysBack, Date.parse(status.now)];
  const [start, end] = [midnight(now, -asked), midnight(now, 1 - asked)];
  const maps = await get(`api/completeness?from=${new Date(start).toISOString()}&to=${new Date(end - 1).toISOString()}`);
  if (asked !== daysBack) return; // the reader has turned the page meanwhile
  showMaps(maps, start, end, status, allSeries);
  fill("day", `${clock(start, 0, 10)} ${zoneAt(start)}`);
  byId("later").ariaDisabled = daysBack === 0;
  byId("earlier").ariaDisabled = daysBack === daysKept - 1;
}

async function refreshHistory() {
  if (performance.now() - history.asked > minute / 4) history = { samples: await get("api/history"), asked: performance.now() };
  showHistory(history.samples, status);
}

async function refreshList(id, path, show) {
  const list = beingRead(id) || (await get(path));
  if (!beingRead(id) && list !== true) show(list);
}

async function refreshHeld() {
  const count = status.spool.held;
  if (count) {
    await refreshList("held", "api/bulletins?held", (list) => {
      showBulletins("held", list);
      fill("held-count", count > list.length && withCode(say("newestOf", list.length, count)));
    });
  }
  byId("held-card").hidden = !count && !beingRead("held");
}

// keepDetails refreshes all that is not in the status. A hidden page gets no animation frames, and so leaves that out.
async function keepDetails() {
  const results = await Promise.allSettled([
    refreshNetwork(get, status),
    refreshValues(get),
    refreshMaps(),
    refreshHistory(),
    refreshHeld(),
    refreshList("recent", "api/bulletins", (list) => showBulletins("recent", list)),
    refreshList("commands", "api/commands?newest=30", showCommands),
  ]);
  const failed = results.find((result) => result.reason);
  if (failed) console.warn(failed.reason);
  byId("outdated").hidden = !failed;
  main.classList.toggle("fresh", !failed);
  setTimeout(() => requestAnimationFrame(keepDetails), pause);
}

function showUnreachable() {
  showVerdict("critical", say("unreachable"), say("unreachableHint"));
  main.classList.add("stale");
}

// keepStatus goes on while the page is hidden, since the tab's title shows the verdict.
async function keepStatus() {
  const first = !status;
  const late = setTimeout(showUnreachable, first ? giveUpAfter : lateAfter);
  try {
    if (first) await Promise.all([get("causes.json").then(loadCauses), inStationZone && get("api/zone").then(setZone)]);
    status = await get("api/status");
    if (first) keepDetails();
    showStatus(status);
    main.classList.remove("stale");
  } catch (error) {
    console.warn(error);
    showUnreachable();
  }
  clearTimeout(late);
  setTimeout(keepStatus, pause);
}

function reloadWith(name, value) {
  query.set(name, value);
  location.search = query;
}

function turn(days) {
  daysBack = Math.min(Math.max(0, daysBack + days), daysKept - 1);
  refreshMaps().catch(console.warn);
}

const actions = {
  language: () => reloadWith("lang", chinese ? "en" : "zh"),
  zone: () => reloadWith("zone", inStationZone ? "utc" : "station"),
  earlier: () => turn(1),
  later: () => turn(-1),
  toggleValues: (pressed) => toggleValues(pressed, get),
  allSeries() {
    allSeries = true;
    turn(0);
  },
  resume(pressed) {
    for (const row of pressed.closest(".card").querySelectorAll("details[open]")) row.open = false;
  },
  // navigator.clipboard needs HTTPS or localhost, and the page is often read by a plain IP address.
  copy(pressed) {
    getSelection().selectAllChildren(pressed.closest(".ranges").querySelector("ul"));
    if (document.execCommand("copy")) pressed.textContent = say("copied");
  },
};

document.documentElement.lang = chinese ? "zh-CN" : "en";
for (const element of document.querySelectorAll("[data-say]")) element.textContent = say(element.dataset.say);
for (const id of ["earlier", "later"]) byId(id).title = byId(id).ariaLabel = say(id);
byId("zone").title = say(inStationZone ? "toUTC" : "toStationZone");
document.addEventListener("click", ({ target }) => actions[target.dataset.action]?.(target));
// A browser may freeze a background tab, whose title then could not follow the verdict.
document.addEventListener("freeze", () => showVerdict("unknown", say("asleep"), say("unreachableHint")));
keepStatus();
