package admin

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type cause struct {
	ID, Match, En, Zh, Advice, Mend string
	Errors                          bool
}

type causeTable struct{ Alarms, Errors, Held []cause }

func readCauses(t *testing.T) (table causeTable) {
	t.Helper()
	file, err := pageFiles.Open("page/causes.json")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&table); err != nil {
		t.Fatal(err)
	}
	return table
}

var (
	quoted  = regexp.MustCompile(`"(\\.|[^"\\])*"|%[+.0-9]*q`)
	verb    = regexp.MustCompile(`%[+.0-9]*[a-zA-Z]`)
	word    = regexp.MustCompile(`[\w']+`)
	chinese = regexp.MustCompile(`\p{Han}`)
)

// causeOf does what causes.js does, for a text or the format of one.
func causeOf(list []cause, text string) string {
	text = verb.ReplaceAllString(quoted.ReplaceAllString(text, `""`), "999")
	for _, c := range list {
		if regexp.MustCompile(c.Match).MatchString(text) {
			return c.ID
		}
	}
	return ""
}

func lacksCause(t *testing.T, l literal, list string) {
	t.Helper()
	t.Errorf("%s: the page has no wording for %q.\n"+
		`In gateway/admin/page/causes.json, under %q, add "|SOME OF ITS WORDS" to the "match" of the cause that fits, or add the line`+"\n"+
		`{"id": "...", "match": "SOME OF ITS WORDS", "en": "TITLE", "zh": "CHINESE TITLE", "advice": "CHINESE ADVICE"}`, l.at, l.text, list)
}

func TestEveryCauseHasAnIDAndBothWordings(t *testing.T) {
	table := readCauses(t)
	for name, list := range map[string][]cause{"alarms": table.Alarms, "errors": table.Errors, "held": table.Held} {
		ids := map[string]bool{}
		for _, c := range list {
			// A plugin brings its own advice, and words.js has that for each mend.
			advised := chinese.MatchString(c.Advice) || c.ID == "plugin" || c.Mend != ""
			if c.ID == "" || ids[c.ID] || c.En == "" || chinese.MatchString(c.En) || !chinese.MatchString(c.Zh) || !advised || (c.Match == "") != (name == "alarms") {
				t.Errorf("causes.json, under %q: %+v needs an id of its own, en in English, zh and advice in Chinese, and a match unless it is an alarm", name, c)
			}
			ids[c.ID] = true
		}
	}
}

func TestEveryAlarmInTheSourceHasAWording(t *testing.T) {
	table, seen := readCauses(t), map[string]bool{}
	for dir, s := range readSource(t, "gateway", "plugins", "sinks") {
		var ids []expression
		if dir == "gateway/health" {
			ids = s.flows[".ID"]
		}
		for _, c := range s.calls {
			var id expression
			switch n := len(c.args); {
			case (c.callee == "Alarm" || c.callee == "Critical") && n == 3, c.callee == "Failures" && n == 2:
				id = expression{c.args[0], c.function, 0}
			case c.callee == "Set" && n == 4:
				id = expression{c.args[1], c.function, 0}
			default:
				continue
			}
			if ids = append(ids, id); len(s.literals(id)) == 0 && dir != "gateway/health" {
				t.Errorf("%s: cannot tell this alarm's id; start it with a string constant", s.files.Position(id.Pos()))
			}
		}
		role := "input "
		if strings.HasPrefix(dir, "sinks/") || dir == "gateway/delivery" {
			role = "sink "
		}
		for _, l := range s.literals(ids...) {
			id, _, _ := strings.Cut(l.text, ":")
			if seen[id] = true; !slices.ContainsFunc(table.Alarms, func(c cause) bool { return c.ID == id || c.ID == role+id }) {
				t.Errorf("%s: the page has no wording for this alarm.\nIn gateway/admin/page/causes.json, under \"alarms\", add the line\n"+
					`{"id": %q, "en": "TITLE", "zh": "CHINESE TITLE", "advice": "CHINESE ADVICE"}`, l.at, id)
			}
		}
	}
	// Each of these reaches its call in another way.
	for _, id := range []string{"down", "refused", "commands", "held", "restart", "too-large", "folder-hung", "drift", "blocked"} {
		if !seen[id] {
			t.Errorf("the search of the source no longer finds the alarm %q", id)
		}
	}
}

func TestEveryHeldReasonInTheSourceHasAWording(t *testing.T) {
	table, seen := readCauses(t), map[string]bool{}
	for dir, s := range readSource(t, "gateway", "plugins") {
		delete(s.flows, ".Value") // an import takes its reason from a header, as it was exported
		reasons, list, name := slices.Concat(s.flows[".Fault"], s.flows[".Held"], s.flows["Unmatched"]), table.Held, "held"
		for _, c := range s.calls {
			if c.callee == "fault" && dir == "plugins/bulletin" && len(c.args) == 2 && s.literals(expression{Expr: c.args[0]})[0].text == "%s" {
				reasons = append(reasons, expression{c.args[1], c.function, 0})
			}
		}
		if dir == "gateway/delivery" { // what a sink has refused is held with the sink's error
			list, name = table.Errors, "errors"
		}
		for _, l := range s.literals(reasons...) {
			id := causeOf(list, l.text)
			if seen[id] = true; id == "" && l.text != "%s" {
				lacksCause(t, l, name)
			}
		}
	}
	for _, c := range table.Held {
		if !seen[c.ID] {
			t.Errorf("the search of the source finds no reason for %q; if there is none any more, keep it for old spools and exempt it here", c.ID)
		}
	}
}

// notAlarms matches "FILE:LINE FUNCTION: TEXT" for the errors that go to whoever wrote a config, ran a check or sent a
// command, and so never become an alarm.
var notAlarms = regexp.MustCompile(`/(config|options|check|filter|command|names|amqp|kafka)\.go|^sinks/pull/|^plugins/amqp/commands|^\S+ (?i:validate|parse|newEndpoint|command:|close:)` +
	`|: (nothing was written|waiting for the reply|the device (did not answer|refused)$)`)

func TestEveryErrorThatStopsAnInputOrASinkHasAWording(t *testing.T) {
	table, count := readCauses(t), 0
	for _, s := range readSource(t, "sinks", "plugins/broker", "plugins/amqp", "plugins/kafka", "plugins/serial", "plugins/line", "plugins/modbus", "plugins/files", "plugins/host", "gateway/delivery", "gateway/supervise") {
		for _, c := range s.calls {
			if c.callee != "Errorf" && c.callee != "New" || len(c.args) == 0 {
				continue
			}
			for _, l := range s.literals(expression{c.args[0], c.function, 0}) {
				// A few words before another error only say what was tried, and that error names the cause.
				words := len(word.FindAllString(verb.ReplaceAllString(l.text, ""), -1))
				if notAlarms.MatchString(l.at+" "+c.function+": "+l.text) || words < 2 || words <= 4 && strings.Contains(l.text, "%w") {
					continue
				}
				if count++; causeOf(table.Errors, l.text) == "" {
					lacksCause(t, l, "errors")
					t.Log("If that error can never become an alarm, add it to notAlarms in this file instead.")
				}
			}
		}
	}
	if count < 60 {
		t.Errorf("the search of the source finds only %d errors", count)
	}
}

// The source does not have the words of libraries, servers and the kernel, nor does it show which of two causes wins.
func TestErrorsGetTheRightCause(t *testing.T) {
	table := readCauses(t)
	for text, want := range map[string]string{
		`the broker refused the login of "x509: timeout": check username and password`:                                  "login",
		`login as "a" was refused: check username, password and sasl: SASL_AUTHENTICATION_FAILED`:                       "login",
		`https://c answered 401 Unauthorized: check the username and password, or the token`:                            "login",
		`https://c answered 503 Service Unavailable`:                                                                    "server-busy",
		`https://c answered 422 Unprocessable Entity`:                                                                   "server-refuses",
		`TLS with mq:5671: tls: failed to verify certificate: x509: certificate signed by unknown authority`:            "server-certificate",
		`TLS with mq:5671: remote error: tls: certificate required; check that the port is the broker's TLS port`:       "client-certificate",
		`the broker says: NOT_FOUND - no exchange 'X' in vhost '/'; declare it there, or correct the setting exchange`:  "exchange",
		`the broker says: ACCESS_REFUSED - write access to exchange 'X' refused`:                                        "forbidden",
		`cannot reach the broker: dial tcp 192.0.2.1:5671: connect: connection refused`:                                 "not-listening",
		`cannot reach the broker: dial tcp 192.0.2.1:5671: i/o timeout`:                                                 "link",
		`cannot reach the broker: dial tcp: lookup mq: no such host`:                                                    "name",
		`https://c: dial tcp 192.0.2.1:443: connect: network is unreachable`:                                            "link",
		`no AMQP login at mq:5672: nothing has come from the broker for 30s, not even a heartbeat; check the port`:      "link",
		`TLS with mq:5671: read tcp 192.0.2.2:1->192.0.2.1:5671: i/o timeout; check that the port is the broker's port`: "link",
		`read tcp 192.0.2.2:1->192.0.2.1:5671: read: connection reset by peer`:                                          "hung-up",
		`dir: mkdir /srv/out: permission denied`:                                                                        "permission",
		`it expired while it waited to be fetched`:                                                                      "expired",
		`the flux capacitor is cold`: "",
	} {
		if got := causeOf(table.Errors, text); got != want {
			t.Errorf("%s: the cause is %q, want %q", text, got, want)
		}
	}
}
