package bulletin_test

import (
	"testing"

	"stationgate/plugins/bulletin"
)

var (
	wxt  = bulletin.Settings{Format: "wxt"}
	nmea = bulletin.Settings{Format: "NMEA"}
)

const (
	wxtAir   = "0r2,Ta=22.7C,Ua=55.5P,Pa=1004.7H@Fn"
	nmeaWind = "$WIMWV,214.8,R,0.1,K,A*28"
)

func TestWXTMessagesAreCheckedAndItsRepliesAreNoBulletins(t *testing.T) {
	for data, want := range map[string][]string{
		wxtAir + " \t\r\n":                                        {"other 0"},
		"0r2,Ta=92.7C,Ua=55.5P,Pa=1004.7H@Fn\r\n":                 {"held: bad checksum"},
		"0R2,Ta=22.7C,Ua=55.5P,Pa=1004.7H@Fn\r\n":                 {"held: bad checksum"},
		"0r2,Ta=22.7C\r\n0r1,\r\n":                                {"held: bad checksum", "held: bad checksum"},
		"\xef\xbb\xbfbR5,Th=-3.4C,Vh=0.0#,Id=HEL 1\n\n":           {"other b"},
		"0R2,Ta=2?.7C\r0R2,Ta=22.7\r":                             {"held: damaged", "held: damaged"},
		"\x00\xfe\x80~" + wxtAir:                                  {"other 0"},
		"0R2,Ta=22.7C,Ua=5" + wxtAir + "\r\n":                     {"held: cut off", "other 0"},
		"0R0\r\n0r2Gje\r\n0RU,R=1\r\n0TX,Start-up\r\n7C,Ua=55.5P": nil,
	} {
		expect(t, frames(t, wxt, file, data), want...)
	}
	expect(t, frames(t, bulletin.Settings{Format: "wxt", Checksum: "ignore"}, file, "0r2,Ta=22.7C\r\n"), "other 0")
}

func TestOnlyAWXTRequestThatLacksItsCRCIsGivenOne(t *testing.T) {
	for line, want := range map[string]string{"0r2": "0r2Gje", "0r2Gje": "0r2Gje", "0R2": "0R2", "0rU": "0rU", "?": "?"} {
		if got := bulletin.WXTRequest(line); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
	}
}

func TestNMEASentencesAreChecked(t *testing.T) {
	for data, want := range map[string][]string{
		nmeaWind + "\r\n$PGRMZ,93,f,3*21\n":      {"other WI", "other P"},
		"$WIMWV,914.8,R,0.1,K,A*28\r\n":          {"held: bad checksum: the sentence says 28, and its bytes give 23"},
		"$WIMWV,214.8,R,0.1,K,A\r\n":             {"held: bad checksum: none"},
		"$WIMWV,21\x004.8,R,0.1,K,A*28\r\n":      {"held: damaged"},
		"$WIMWV,21" + nmeaWind + "\r\n":          {"held: cut off", "other WI"},
		"8,R,0.1,K,A*28\r\n\xfe$\x80" + nmeaWind: {"other WI"},
	} {
		expect(t, frames(t, nmea, file, data), want...)
	}
	expectBodies(t, frames(t, nmea, file, "12:00:01 "+nmeaWind+"  \r\n"), nmeaWind)
	expect(t, frames(t, bulletin.Settings{Format: "nmea", Checksum: "ignore"}, file, "$WIMWV,214.8,R,0.1,K,A\r\n"), "other WI")
}

func FuzzWXT(f *testing.F) {
	fuzz(f, []bulletin.Settings{wxt, {Format: "wxt", Checksum: "ignore"}}, wxtAir+"\r\n0TX,Start-up\r\n", "0R1,Dm=0"+wxtAir, "00r1,\n0R5,Id=a\n0R")
}

func FuzzNMEA(f *testing.F) {
	fuzz(f, []bulletin.Settings{nmea, {Format: "nmea", Checksum: "ignore"}}, nmeaWind+" \r\n$PGRMZ,93,f,3*21\n", "$WI$$W"+nmeaWind, "$U1*\n$")
}
