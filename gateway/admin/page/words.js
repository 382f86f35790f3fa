// The page's words in English and Chinese, and the numbers that go between them. Those of alarms and held
// reasons are in causes.json.

const words = {
  otherLanguage: ["中文", "English"],
  station: ["Station {0}", "台站 {0}"],
  ok: ["All is well", "运行正常"],
  warning: ["Needs attention", "需要处理"],
  critical: ["Data is not flowing", "数据传输中断"],
  unknown: ["No data seen yet", "尚未确认数据传输"],
  waitsFor: ["No data has passed yet through: {0}.", "尚无数据经过：{0}。"],
  asleep: ["The browser has paused this page", "页面已被浏览器暂停"],
  outdated: ["The map, the charts or the lists could not be refreshed, and are out of date.", "完整性图、曲线或列表未能刷新，内容已过时。"],
  toUTC: ["Show times in UTC", "改用世界时（UTC）"],
  toStationZone: ["Show times in the station's zone", "改用台站时区"],
  unreachable: ["The gateway does not answer", "网关无响应"],
  unreachableHint: ["What is shown is out of date. The page keeps trying.", "以下内容已过时，页面正在自动重试。"],
  noAlarms: ["No alarms.", "没有告警。"],
  oneAlarm: ["1 alarm.", "1 条告警。"],
  alarms: ["{0} alarms.", "{0} 条告警。"],
  allDelivered: ["Nothing is waiting.", "没有待发报文。"],
  safe: ["Waiting on disk: {0}.", "{0} 份报文已存盘，等待发送。"],
  since: ["for {0}", "已持续 {0}"],
  toDo: ["To do: ", "处理办法："],

  comingIn: ["Last received", "最近接收"],
  goingOut: ["Last delivered", "最近送达"],
  waiting: ["Waiting", "待发"],
  missing: ["Missing in 31 days", "31 天内缺报"],
  disk: ["Room for an outage", "断网可支撑"],
  ago: ["{0} ago", "{0}前"],
  never: ["None yet", "暂无"],
  inputsUp: ["{0} of {1} inputs up", "输入 {0}/{1} 正常"],
  sinksUp: ["{0} of {1} sinks up", "输出 {0}/{1} 正常"],
  oldest: ["the oldest for {0}", "最早一份已等待 {0}"],
  heldCount: ["{0} held", "扣留 {0} 份"],
  backfilledCount: ["{0} backfilled", "已补调 {0} 份"],
  room: ["{0} on disk", "磁盘可用 {0}"],
  full: ["Full", "已满"],
  decade: ["10+ years", "10 年以上"],
  unknownYet: ["measuring the intake", "正在估算天数"],

  inputs: ["Inputs", "输入"],
  sinks: ["Sinks", "输出"],
  wire: ["On the wire: {0} today, {1} this month", "网络流量：今日 {0}，本月 {1}"],
  up: ["Up", "正常"],
  starting: ["No data yet", "尚无数据"],
  silent: ["Silent", "没有数据"],
  stalled: ["Stalled", "发送受阻"],
  down: ["Down", "中断"],
  removed: ["Removed", "已移除"],
  noInputs: ["The config has no inputs.", "配置中没有输入。"],
  accepted: ["{0} accepted", "已接收 {0} 份"],
  repeats: ["{0} repeated", "重复 {0} 份"],
  delivered: ["{0} delivered", "已送达 {0} 份"],
  waitingCount: ["{0} waiting", "待发 {0} 份"],
  last: ["last {0}", "最近一份 {0}"],
  fallback: ["fallback for {0}", "{0} 的备用"],

  completeness: ["Completeness", "资料完整性"],
  earlier: ["A day earlier", "前一天"],
  later: ["A day later", "后一天"],
  L: ["Live", "实时"],
  B: ["Backfilled", "已补调"],
  M: ["Missing", "缺报"],
  U: ["Not on the device", "设备无此数据"],
  mapHint: ["Hours run across, and minutes down.", "横轴为小时，纵轴为分钟。"],
  complete: ["Complete", "完整"],
  stopped: ["None since {0}", "{0} 后无报文"],
  upTo: ["Up to {0}", "截至 {0}"],
  retired: ["Retired", "已停用"],
  copy: ["Copy", "复制"],
  copied: ["Copied", "已复制"],
  showAll: ["Show all", "全部显示"],
  missingCount: ["{0} missing", "缺 {0} 份"],
  noSeries: ["No regular bulletins on this day.", "这一天没有定时报文。"],
  moreSeries: ["And {0} more series, none worse than these.", "另有 {0} 个序列，情况不差于以上各项。"],

  values: ["Values", "观测值"],
  allValues: ["Show all {0}", "显示全部 {0} 项"],
  fewerValues: ["Show fewer", "收起"],
  staleValue: ["Stale", "已过时"],
  staleCount: ["{0} stale", "{0} 项已过时"],
  rawValue: ["Raw", "原始值"],
  curveRange: ["From {0} to {1} in the last day", "过去一天在 {0} 至 {1} 之间"],
  valuesCrowded: ["There are too many stations to show. For one of them: `stationgate values --station ID`", "台站太多，无法全部显示。查看某一站：`stationgate values --station 站号`"],
  valuesPartial: ["There is too much to read at once, so some values, or the start of the curves, are left out.", "数据量过大，部分观测值或曲线的开头未显示。"],
  "quality doubtful": ["Doubtful", "可疑"],
  "quality wrong": ["Wrong", "错误"],
  "quality corrected": ["Corrected", "已订正"],
  "quality replaced": ["Replaced", "已修改"],
  "quality not observed": ["Not observed", "无观测任务"],
  "quality missing": ["Missing", "缺测"],
  "quality unchecked": ["Unchecked", "未质控"],

  backlogChart: ["Backlog", "积压"],
  latencyChart: ["Time from acceptance to delivery", "从接收到送达的时延"],
  peak: ["Largest: {0}, for {1}, at {2}.", "峰值：{0} 份（{1}，{2}）。"],
  noHistory: ["A point is added every minute.", "每分钟记录一个点。"],

  recent: ["Recent bulletins", "最近的报文"],
  heldBulletins: ["Held bulletins", "扣留的报文"],
  newestOf: ["The newest {0} of {1}. To see all: `stationgate list --held`", "共 {1} 份，仅显示最新的 {0} 份。查看全部：`stationgate list --held`"],
  paused: ["This list is paused while a row is open.", "有条目展开，列表已暂停刷新。"],
  resume: ["Resume", "继续刷新"],
  envelope: ["The envelope, with times in UTC. MQ_SendTime is added as it is sent.", "报文封装，时间为世界时。MQ_SendTime 在发送时才填写。"],
  decoded: ["Shown as {0}. The bytes:", "按 {0} 显示。原始字节："],
  noBulletins: ["No bulletins yet.", "暂无报文。"],
  isHeld: ["Held", "已扣留"],
  isOwed: ["Waiting", "待发"],
  isDelivered: ["Delivered", "已送达"],
  isStored: ["Stored", "已存盘"],
  owedTo: ["Owed to {0}.", "待发往 {0}。"],
  deliveredTo: ["Delivered to {0}.", "已送达 {0}。"],
  cut: ["(only the start is shown)", "（仅显示开头部分）"],
  commands: ["Commands", "控制指令"],
  noCommands: ["No commands yet.", "暂无指令。"],
  local: ["local", "本机"],
  footer: ["Stationgate {0} · up {1} · read-only · times are in {2}", "Stationgate {0} · 已运行 {1} · 只读页面 · 时区为 {2}"],

  seconds: ["{0} s", "{0} 秒"],
  minutes: ["{0} min", "{0} 分钟"],
  hours: ["{0} h", "{0} 小时"],
  days: ["{0} days", "{0} 天"],

  "kind surface-hourly": ["Surface, hourly", "地面小时"],
  "kind surface-minute": ["Surface, minute", "地面分钟"],
  "kind radiation-hourly": ["Radiation, hourly", "辐射小时"],
  "kind radiation-minute": ["Radiation, minute", "辐射分钟"],
  "kind acid-rain": ["Acid rain", "酸雨"],
  "kind metadata": ["Metadata", "元数据"],
  "kind status": ["Status", "运行状态"],
  "kind result": ["Result", "指令结果"],
  "kind other": ["Other", "其他"],

  "state waiting": ["Waiting", "等待中"],
  "state running": ["Running", "执行中"],
  "state done": ["Done", "已完成"],
  "state failed": ["Failed", "失败"],
  "state refused": ["Refused", "已拒绝"],
  "state expired": ["Expired", "已过期"],
  "state unknown": ["Unknown", "结果未知"],

  "source input": ["Input", "输入"],
  "source submit": ["submit", "手动提交"],
  "source sink": ["Sink", "输出"],
  "source spool": ["Spool", "本地缓存"],
  "source config": ["Config", "配置"],
  "source clock": ["Clock", "时钟"],
  "source page": ["Page", "页面"],
  "source commands": ["Commands", "控制指令"],
  "source notify": ["Notifications", "告警通知"],

  "severity critical": ["Critical", "严重"],
  "severity warning": ["Warning", "警告"],

  "mend unmatched": ["Resend it. It is sound: let a sink's `match` take its kind, reload, and run `stationgate resend --held`. If nobody wants that kind, drop it with `stationgate drop --held --kind KIND`.",
    "应重发。报文完好：在某个输出的 `match` 中加入该类别，重载配置后运行 `stationgate resend --held`。若不需要该类别，用 `stationgate drop --held --kind 类别` 放弃。"],
  "mend refused": ["Resend it. It is sound: mend what the sink objects to, and run `stationgate resend --held --sink {0}`.",
    "应重发。报文完好：排除拒收原因后，运行 `stationgate resend --held --sink {0}`。"],
  "mend province": ["If the station list is wrong, mend it, reload, and run `stationgate resend --held`. That leaves what the list still contradicts, and `stationgate drop --held` then gives it up.",
    "若台站列表有误，请改正并重新加载配置，再运行 `stationgate resend --held`。仍与列表不符的报文会继续扣留，之后可用 `stationgate drop --held` 放弃。"],
  "mend expired": ["Drop it, since its lifetime is over: `stationgate drop --held --sink {0}`.", "应放弃。报文已超过有效期：运行 `stationgate drop --held --sink {0}`。"],
  "mend damaged": ["Drop it, since it cannot be trusted: `stationgate drop --damaged`. Only if you have read it and it is sound, `stationgate resend --damaged` sends it, marked as damaged.",
    "应放弃。报文不可信：运行 `stationgate drop --damaged`。只有核对内容无误后，才用 `stationgate resend --damaged` 发送，报文会带有损坏标记。"],
};

const asked = new URLSearchParams(location.search).get("lang") ?? navigator.language;
export const chinese = asked.toLowerCase().startsWith("zh");

export const addWords = (more) => Object.assign(words, more);

export function say(key, ...values) {
  return words[key][chinese ? 1 : 0].replace(/\{(\d)\}/g, (_, i) => (typeof values[i] === "number" ? number(values[i]) : values[i]));
}

// named translates one of a group's words, or leaves as it is one that the site or a plugin made up.
export const named = (group, word) => (`${group} ${word}` in words ? say(`${group} ${word}`) : word);

export const number = (n) => n.toLocaleString("en");

export function span(seconds) {
  const [unit, size] = seconds < 120 ? ["seconds", 1] : seconds < 7200 ? ["minutes", 60] : seconds < 172800 ? ["hours", 3600] : ["days", 86400];
  return say(unit, Math.max(0, Math.floor(seconds / size)));
}

export const delay = (seconds) => (seconds < 2 ? `${Number((seconds * 1000).toPrecision(3))} ms` : seconds < 120 ? say("seconds", Number(seconds.toPrecision(2))) : span(seconds));

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
