// Every word of the page, in English and Chinese, and the numbers and times that go between them.

const words = {
  otherLanguage: ["中文", "English"],
  station: ["Station {0}", "台站 {0}"],
  ok: ["All is well", "运行正常"],
  warning: ["Needs attention", "需要处理"],
  critical: ["Data is not flowing", "数据传输中断"],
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
  up: ["Up", "正常"],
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
  missingCount: ["{0} missing", "缺 {0} 份"],
  noSeries: ["No regular bulletins in these hours.", "此时段没有定时报文。"],
  moreSeries: ["And {0} more series, with no more missing than these.", "另有 {0} 个序列，缺报不多于以上各项。"],

  backlogChart: ["Backlog", "积压"],
  latencyChart: ["Time from acceptance to delivery", "从接收到送达的时延"],
  noHistory: ["A point is added every minute.", "每分钟记录一个点。"],

  recent: ["Recent bulletins", "最近的报文"],
  heldBulletins: ["Held bulletins", "扣留的报文"],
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
  footer: ["Stationgate {0} · up {1} · read-only · all times are UTC", "Stationgate {0} · 已运行 {1} · 只读页面 · 时间均为世界时（UTC）"],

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
  "source sink": ["Sink", "输出"],
  "source spool": ["Spool", "本地缓存"],
  "source config": ["Config", "配置"],
  "source clock": ["Clock", "时钟"],
  "source page": ["Page", "页面"],

  // An alarm's own text is English. These name it, and advise in Chinese.
  "alarm down": ["down", "连接中断", "请检查线缆、网络和对端。网关会自动重连，已接收的报文不会丢失。"],
  "alarm refused": ["bulletins refused", "报文被拒收", "请检查对端的绑定、主题和权限。报文已保留，会自动重发。"],
  "alarm unread": ["nobody fetches", "无程序读取", "请启动读取报文的程序。"],
  "alarm blocked": ["the broker is blocking", "消息服务器暂停接收", "请检查消息服务器的内存和磁盘。"],
  "alarm commands": ["no commands can come", "无法接收指令", "请检查指令队列及其权限。"],
  "alarm silent": ["silent", "没有数据", "请检查设备的供电和线缆。"],
  "alarm noise": ["only noise", "只收到乱码", "请核对波特率、校验位和报文格式。"],
  "alarm unanswered": ["no answer to polls", "轮询无应答", "请核对设备地址和指令方式（dialect）。"],
  "alarm drift": ["clocks differ", "时钟偏差", "请核对时区，并校准设备或本机的时钟。"],
  "alarm folder": ["the folder cannot be read", "无法读取目录", "请确认目录存在、共享已挂载，且网关用户有读取权限。"],
  "alarm folder-hung": ["the folder does not answer", "目录无响应", "请检查共享服务器和网络。恢复后会自动继续读取。"],
  "alarm file-hung": ["the folder does not answer", "目录无响应", "请检查共享服务器和网络。恢复后会自动继续读取。"],
  "alarm never-quiet": ["a file never rests", "文件一直在变化，未发送", "持续追加的文件请设置 format；反复改写的文件请调小 quiet，或将其排除。"],
  "alarm held": ["bulletins held", "有报文被扣留", "用 `stationgate list --held` 查看原因，再用 `resend --held` 重发或 `drop --held` 放弃。"],
  "alarm full": ["full", "空间已满", "请恢复链路，或释放磁盘空间。"],
  "alarm low": ["little room left", "空间不足", "请释放磁盘空间，或调高配额。"],
  "alarm disk": ["little room left", "空间不足", "请清理目标目录，或释放磁盘空间。"],
  "alarm write": ["cannot write", "无法写入", "请检查磁盘。"],
  "alarm damaged": ["damaged files", "文件损坏", "请检查磁盘。删除 damaged 目录中的文件后告警解除。"],
  "alarm dropped": ["bulletins dropped", "有报文被丢弃", "请恢复链路，或释放磁盘空间。"],
  "alarm lost": ["bulletins lost", "有报文丢失", "请释放磁盘空间。"],
  "alarm removed": ["a removed sink is still owed", "已移除的输出仍有积压", "用 `stationgate resend --sink OLD --via NEW` 转交，或用 `stationgate drop --sink OLD` 放弃。"],
  "alarm unset": ["not set", "时间不正确", "请校准本机时钟，或修复 NTP。"],
  "alarm invalid": ["not applied", "有错误，未生效", "请修改配置，再运行 `stationgate reload`。"],
  "alarm restart": ["needs a restart", "需要重启", "请重启服务。"],
};

const asked = new URLSearchParams(location.search).get("lang") ?? navigator.language;
export const chinese = asked.toLowerCase().startsWith("zh");

export function say(key, ...values) {
  return words[key][chinese ? 1 : 0].replace(/\{(\d)\}/g, (_, i) => (typeof values[i] === "number" ? number(values[i]) : values[i]));
}

// named translates one of a group's words, or leaves as it is one that the site or a plugin made up.
export const named = (group, word) => (`${group} ${word}` in words ? say(`${group} ${word}`) : word);

export const adviceFor = (id, english) => (chinese && words[`alarm ${id}`]?.[2]) || english;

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

// utc gives a part of "2027-01-31 08:00:00".
export const utc = (time, from = 0, to = 19) => new Date(time).toISOString().replace("T", " ").slice(from, to);
