// Times and calendar days, in the zone that the reader has chosen.

export const minute = 60e3;
export const hour = 60 * minute;
export const day = 24 * hour;

// offsetAt gives the milliseconds by which the zone is ahead of UTC at a time.
let offsetAt = () => 0;

// setZone takes an offset such as "+08:00", or an IANA name.
export function setZone(zone) {
  const parse = (text) => {
    const [, sign, hours = 0, minutes = 0] = /([+-])(\d\d):(\d\d)/.exec(text) ?? [];
    return (sign === "-" ? -1 : 1) * (hours * hour + minutes * minute);
  };
  const named = zone.includes("/") && new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });
  offsetAt = (time) => parse(named ? named.format(new Date(time)) : zone);
}

const iso = (time) => new Date(time).toISOString().replace("T", " ");

// clock gives a part of "2027-01-31 08:00:00".
export const clock = (time, from = 0, to = 19) => iso(+new Date(time) + offsetAt(time)).slice(from, to);

// zoneAt gives "UTC" or, for instance, "UTC+08:00".
export function zoneAt(time) {
  const offset = offsetAt(time);
  return offset ? `UTC${offset < 0 ? "-" : "+"}${iso(Math.abs(offset)).slice(11, 16)}` : "UTC";
}

// midnight gives the start of the calendar day that lies so many days after that of a time.
export function midnight(time, days) {
  const local = (Math.floor((time + offsetAt(time)) / day) + days) * day;
  // The offset may change about midnight, so try that of the day before and that of the day after.
  return Math.min(...[local - day, local + day].map((near) => local - offsetAt(near)).filter((start) => start + offsetAt(start) >= local));
}
