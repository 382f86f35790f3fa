package values

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

func TestMain(m *testing.M) { rig.Main(m) }

const outbox = "\n[sink.outbox]\ntype = 'file'\ndir = 'out'\nformat = 'jsonl'\n"

func frame(device string, at time.Time, fields string) []byte {
	text, sum := fmt.Appendf(nil, "BG,57494,01,%s,000,%s,001,%s,", device, at.In(simulator.Beijing).Format("20060102150405"), fields), 0
	for _, b := range text {
		sum += int(b)
	}
	return fmt.Appendf(text, "%04d,ED", sum%10000)
}

// has checks that the text holds each phrase, whatever the runs of spaces, and none of those that start with !.
func has(t *testing.T, text string, phrases ...string) {
	t.Helper()
	text = regexp.MustCompile(` +`).ReplaceAllString(text, " ")
	for _, phrase := range phrases {
		if phrase, absent := strings.CutPrefix(phrase, "!"); strings.Contains(text, phrase) == absent {
			t.Errorf("want %q to be absent: %v, in\n%s", phrase, absent, text)
		}
	}
}

func TestValuesOnTheCommandLineAndInMetrics(t *testing.T) {
	t.Parallel()
	line, address, now := rig.NewPty(t), rig.Loopback(rig.FreePort()), time.Now().Truncate(time.Minute)
	config := fmt.Sprintf("[admin]\nlisten = %q\n%smax_drift = '0'\n%s", address, line.Input("aws"), outbox)
	d := rig.NewDaemon(t, config).Start().WaitUp()
	line.WriteLine(frame("YWPD", now.Add(-3*time.Hour), "001,00,AFA,023,0"))
	line.WriteLine(frame("YTMP", now.Add(-time.Minute), "001,00,AAA5,+099,0"))
	line.WriteLine(frame("YTMP", now, "004,01,AAA5,+104,ADA5,030,AGA,/////,AAA,0052,0280,z,0"))
	line.WriteLine(frame("YTPS", now, "009,00,AGA,10132,0")) // Its count is wrong, so it cannot be decoded.
	line.WriteLine([]byte(strings.Replace(string(frame("YTMP", now, "001,00,AAA5,+104,0")), "+104", "+904", 1)))
	d.WaitStatus("all that is sound to be delivered", func(s rig.Status) bool {
		return s.Sink("outbox").Delivered == 4 && s.Input("aws").Held == 1 && strings.Contains(s.JSON, address)
	})

	has(t, d.MustRun("values"), "input aws, station 57494, YTMP,000, surface-minute", "AAA5 Air temperature, 5-minute 10.4 °C",
		"30 %", "ago, wrong", "ago, missing", "AAA Air temperature 52 ", "ago, raw", "2.3 m/s 3 h ago, STALE", "!90.4", "!YTPS")
	has(t, d.MustRun("values", "--device", "ytmp*", "--code", "AAA5", "--json"), `"number":10.4`, `"stale":false`, "!AFA", "!ADA5")

	response, err := (&http.Client{Timeout: rig.Patience}).Get("http://" + address + "/metrics")
	rig.Must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	has(t, string(metrics),
		`stationgate_value{code="AAA5",device="YTMP,000",input="aws",kind="surface-minute",name="Air temperature, 5-minute",station="57494",unit="°C"} 10.4`,
		`stationgate_value_stale{code="AFA",device="YWPD,000",input="aws",kind="surface-minute",station="57494"} 1`,
		`stationgate_value_age_seconds{code="AGA"`, `!stationgate_value{code="AFA"`, `!stationgate_value{code="ADA5"`, `!stationgate_value{code="AGA"`)

	d.WriteConfig(config + "[element.AAA]\nscale = 0.1\nunit = '°C'\n")
	d.MustRun("reload")
	has(t, d.MustRun("values"), "AAA Air temperature 5.2 °C")
	has(t, d.Run("values", "--code", "AAX").Stderr, "No value fits those flags", "!damaged")
	has(t, d.Run("values", "--input", "asw").Stderr, `there is no input "asw"`, "aws")

	d.Stop()
	row := func(at time.Time, rest string) string {
		return at.UTC().Format(time.RFC3339) + `,57494,aws,"YTMP,000",surface-minute,` + rest + "\n"
	}
	has(t, d.MustRun("values", "--from", "1h"), "time,station,input,device,kind,code,name,value,unit,quality,raw\n"+
		row(now.Add(-time.Minute), `AAA5,"Air temperature, 5-minute",9.9,°C,good,false`), row(now, "AGA,Station pressure,,hPa,missing,false"), "!AFA", "!90.4")
	has(t, d.MustRun("values", "--to", "1h"), "AFA", "!AAA")
}

func TestLoggerRowsAndNamedGroupsFromFiles(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, `
[input.logger]
type = "files"
dir = "logger"
format = "toa5"
timezone = "UTC"
[input.gauge]
type = "files"
dir = "gauge"
format = "lines"
pattern = '^L=(?P<level>\S+)'
[element."gauge/level"]
name = "Water level"
unit = "m"
scale = 0.01
`+outbox)
	d.WriteFile("logger/a.dat", []byte("TOA5,Mast,CR1000,1,os,p,1,Min\nTIMESTAMP,RECORD,AirT\nTS,RN,Deg C\n,,Avg\n2021-06-18 21:00:00,1,1.5\n2021-06-18 22:00:00,2,-2.5\n"))
	d.WriteFile("gauge/a.txt", []byte("L=125\n"))
	d.Start().WaitStatus("delivery", func(s rig.Status) bool { return s.Sink("outbox").Delivered == 3 })
	has(t, d.MustRun("values"), "AirT -2.5 Deg C", "days ago, STALE", "level Water level 1.25 m")
}

func TestAWrongElementIsNamed(t *testing.T) {
	t.Parallel()
	r := rig.NewDaemon(t, outbox+"[element.AAA]\nscale = 0\n[element.'aws/AAA']\nunits = 'm'\n").Run("check")
	has(t, r.Stdout+r.Stderr, "element.AAA.scale", "such as 0.1", "there is no input aws", "units: unknown setting")
}
