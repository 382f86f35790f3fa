// The words of a receiver's page, in English and Chinese.

import { addWords } from "./words.js";

addWords({
  receiver: ["Receiver", "接收中心"],
  network: ["Stations", "台站"],
  silentStations: ["Silent stations", "无数据台站"],
  ofStations: ["of {0}", "共 {0} 个"],
  byDay: ["Day", "按日"],
  byMonth: ["Month", "按月"],
  before: ["Earlier", "往前"],
  after: ["Later", "往后"],
  deadline: ["In time is within", "及时标准"],
  search: ["Station, name, province, version or alarm", "站号、站名、省份、版本或告警"],
  allProvinces: ["All", "全部"],
  noStations: ["No station matches.", "没有符合条件的台站。"],
  shownOf: ["{0} of {1} stations.", "共 {1} 个台站，已显示 {0} 个。"],
  showMore: ["Show more", "显示更多"],
  noReports: ["This station sends no reports, so the causes of its gaps are not known.", "该站未发送台站报告，缺报原因不明。"],
  reported: ["Its last report came at {0}, with {1} bulletins waiting.", "最近一份台站报告于 {0} 收到，当时待发 {1} 份。"],

  "column province": ["Province", "省份"],
  "column kind": ["Kind", "类别"],
  "column stations": ["Stations", "台站数"],
  "column station": ["Station", "站号"],
  "column name": ["Name", "站名"],
  "column state": ["State", "状态"],
  "column heard": ["Last heard", "最近来报"],
  "column version": ["Version", "版本"],
  "column output_rate": ["Output", "出报率"],
  "column arrival_rate": ["Arrival", "到报率"],
  "column in_time_rate": ["In time", "及时率"],
  "column missing": ["Missing", "缺报"],

  "station ok": ["OK", "正常"],
  "station silent": ["Silent", "无数据"],
  "station late": ["Late", "迟到"],
  "station alarm": ["In alarm", "有告警"],
  "station retired": ["Retired", "已停用"],

  T: ["In time", "及时到达"],
  D: ["Came late", "逾限到达"],
  N: ["Never observed", "未观测"],
  W: ["Waiting at the station", "台站待发"],
  X: ["Lost on the way", "传输丢失"],
  causeUnknown: ["Cause unknown", "原因不明"],

  "kind report": ["Station's report", "台站报告"],
  "source province": ["Province", "省份"],
  "source network": ["Network", "站网"],
});
