package cli

import (
	"archive/zip"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// webhook records what it is sent, and gives the reply.
type webhook struct {
	*httptest.Server
	mu       sync.Mutex
	requests []request
	reply    string
}

type request struct {
	*http.Request
	body string
}

func newWebhook(t *testing.T, reply string) *webhook {
	w := &webhook{reply: reply}
	w.Server = httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.requests = append(w.requests, request{r, string(body)})
		fmt.Fprint(out, w.reply)
	}))
	t.Cleanup(w.Close)
	return w
}

func (w *webhook) all() []request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.requests)
}

func (w *webhook) await(t *testing.T, n int) request {
	t.Helper()
	rig.Eventually(t, fmt.Sprint("request ", n), func() bool { return len(w.all()) >= n })
	return w.all()[n-1]
}

// field returns the string at a path in a JSON body.
func field(t *testing.T, body string, path ...string) string {
	t.Helper()
	var value any
	rig.Must(t, json.Unmarshal([]byte(body), &value))
	for _, name := range path {
		value = value.(map[string]any)[name]
	}
	return fmt.Sprint(value)
}

func TestEachServiceIsToldOfAnAlarmAndOfItsEndInItsOwnForm(t *testing.T) {
	t.Parallel()
	const folder, token = "<@all> <!channel> &", "SEC0123456789"
	bearer := func(t *testing.T, r request) {
		if got := r.Header.Get("Authorization"); got != "Bearer "+token {
			t.Errorf("the authorization is %q", got)
		}
	}
	robot := func(t *testing.T, r request) string {
		if field(t, r.body, "msgtype") != "text" {
			t.Errorf("the body is %s", r.body)
		}
		return field(t, r.body, "text", "content")
	}
	for form, textOf := range map[string]func(*testing.T, request) string{
		"json":  func(t *testing.T, r request) string { bearer(t, r); return field(t, r.body, "text") },
		"wecom": robot,
		"dingtalk": func(t *testing.T, r request) string {
			mac, query := hmac.New(sha256.New, []byte(token)), r.URL.Query()
			mac.Write([]byte(query.Get("timestamp") + "\n" + token))
			if query.Get("sign") != base64.StdEncoding.EncodeToString(mac.Sum(nil)) || query.Get("key") != "k" || r.Header.Get("Authorization") != "" {
				t.Errorf("the query is %v", query)
			}
			return robot(t, r)
		},
		"slack": func(t *testing.T, r request) string {
			text := field(t, r.body, "text")
			if strings.ContainsAny(text, "<>") || field(t, r.body, "mrkdwn") != "false" {
				t.Errorf("the body is %s", r.body)
			}
			return strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(text)
		},
		"ntfy": func(t *testing.T, r request) string { bearer(t, r); return r.Header.Get("Title") + "\n" + r.body },
	} {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			hook := newWebhook(t, `{"errcode":0}`)
			d := rig.NewDaemon(t, fmt.Sprintf("[notify]\nurl = '%s/send?key=k'\nform = %q\nafter = '300ms'\ntoken_file = 'token'\n", hook.URL, form)+
				fmt.Sprintf("[input.isos]\ntype = 'files'\ndir = %q\nrescan = '200ms'\n", folder)+archive)
			d.WriteFile("token", []byte(token+"\r\n"))
			d.Start()
			text := textOf(t, hook.await(t, 1))
			if !strings.HasPrefix(text, "Stationgate BCWH 57494: CRITICAL\nCRITICAL for ") || !strings.Contains(text, "< @all> <!channel> &") {
				t.Errorf("the text is %q", text)
			}
			d.Stop()
			d.Start()
			d.WriteFile(folder+"/"+hourlyFile, report("1"))
			if text := textOf(t, hook.await(t, 2)); !strings.HasPrefix(text, "Stationgate BCWH 57494: OK\nENDED at ") {
				t.Errorf("after a restart and a mend, the text is %q", text)
			}
		})
	}
}

func TestAliveURLIsFetchedOnlyWhileAllIsWell(t *testing.T) {
	t.Parallel()
	hook := newWebhook(t, "")
	d := started(t, fmt.Sprintf("[notify]\nalive_url = '%s/ping'\nalive_every = '1s'\n", hook.URL)+archive)
	submitFrames(d, 0, 1)
	hook.await(t, 2)
	submitBroken(t, d)
	// A second switch, on a gateway that stays well, shows that time has passed.
	control := newWebhook(t, "")
	submitFrames(started(t, fmt.Sprintf("[notify]\nalive_url = '%s/ping'\nalive_every = '1s'\n", control.URL)+archive), 0, 1)
	control.await(t, 2)
	before := len(hook.all())
	if control.await(t, 5); len(hook.all()) != before {
		t.Errorf("it was fetched %d times under an alarm", len(hook.all())-before)
	}
	d.MustRun("drop", "--held", "--yes")
	hook.await(t, before+1)
}

func TestCheckSendsATestOnlyWhenAskedAndNamesARefusal(t *testing.T) {
	t.Parallel()
	hook := newWebhook(t, `{"errcode":310000,"errmsg":"key=hunter2hunter2 is wrong"}`)
	config := fmt.Sprintf("[notify]\nurl = '%s/send?key=hunter2hunter2'\n", hook.URL)
	d := rig.NewDaemon(t, config+archive)
	if expect(t, d.Run("check", "--live"), 0); len(hook.all()) > 0 {
		t.Error("a message was sent unasked")
	}
	expect(t, d.Run("check", "--live", "--notify"), 0, "a test message was sent")
	d.WriteConfig(config + "form = 'DingTalk'\n" + archive)
	r := d.Run("check", "--live", "--notify")
	if expect(t, r, 1, "notify.url", "errcode 310000"); strings.Contains(r.Stdout+r.Stderr, "hunter2") {
		t.Errorf("the key is shown: %s%s", r.Stdout, r.Stderr)
	}
}

func TestNoSecretIsInANotificationOrInTheArchiveForSupport(t *testing.T) {
	t.Parallel()
	hook, dead := newWebhook(t, ""), rig.Loopback(rig.FreePort())
	config := fmt.Sprintf(`# The old password was SECRET-comment1
[notify]
url = "%[1]s/hook/SECRET-path1?key=SECRET-query1"
token_file = "token"
alive_url = "http://%[2]s/SECRET-alive1"
after = "2s"
[sink.mq]
type = "amqp"
urls = ["amqp://%[2]s/"]
username = "u"
password = 'SECRET"inline\1'
add_headers = { key = "SECRET-added1" }
[sink.lake]
type = "kafka"
brokers = ["%[2]s"]
topic = "obs"
username = "u"
password_file = "password"
[sink.web]
type = "http"
urls = ["http://%[2]s/SECRET-url1/{kind}?token=SECRET-url2"]
headers = { X-Api-Key = "SECRET-header1" }
[sink.own]
type = "plugin"
command = ["sh", "-c", 'echo "$0 $API_TOKEN $OTHER $(cat plugin.password password)" >&2; exit 1', "SECRET-argument1"]
settings = { password = "SECRET-setting1", nested = { anything = "SECRET-nested1" } }
endpoints = [{ url = "tcp://u:SECRET-endpoint1@host" }]
secret_files = { login = "plugin.password" }
env = { API_TOKEN = "SECRET-env1", OTHER = "SECRET-env2" }
`, hook.URL, dead)
	d := rig.NewDaemon(t, config)
	for _, name := range []string{"token", "password", "plugin.password"} {
		d.WriteFile(name, []byte("SECRET-in-"+name+"\n"))
	}
	d.Start()
	expect(t, d.Run("submit", "--format", "cma", d.WriteFile("broken.txt", []byte(`BG,57494,SECRET"inline\1,ED`+"\n"))), 1, "1 held")
	rig.Eventually(t, "the plugin's last words to be told", func() bool {
		return slices.ContainsFunc(hook.all(), func(r request) bool { return strings.Contains(r.body, "sink own") })
	})
	for _, r := range hook.all() {
		if strings.Contains(r.body, "SECRET") {
			t.Errorf("a notification has a secret: %s", r.body)
		}
	}

	inspect := func(name string, want map[string]string) {
		expect(t, d.Run("diagnose", "-o", name), 0, "Wrote "+name)
		archive, err := zip.OpenReader(d.Path(name))
		rig.Must(t, err)
		defer archive.Close()
		for _, file := range archive.File {
			text, err := fs.ReadFile(archive, file.Name)
			if rig.Must(t, err); strings.Contains(string(text), "SECRET") {
				t.Errorf("%s has a secret:\n%s", file.Name, text)
			}
		}
		for pattern, phrase := range want {
			names, _ := fs.Glob(archive, pattern)
			if text, err := fs.ReadFile(archive, strings.Join(names, "")); err != nil || !strings.Contains(string(text), phrase) {
				t.Errorf("%s lacks %q: %v\n%s", pattern, phrase, err, text)
			}
		}
	}
	inspect("running.zip", map[string]string{
		"version.txt": "stationgate ", "status.json": `"critical"`, "config.toml": "topic = 'obs'", "log.txt": "sink own", "held.jsonl": "aux.held", "held/*": "BG,57494,",
	})
	d.Stop()
	inspect("stopped.zip", map[string]string{"missing.txt": "status.json", "held/*": "BG,57494,"})
	d.WriteConfig(strings.NewReplacer("amqp://", "amqp://u:SECRET-login@", "password_file", "pasword = 'SECRET-typo'\n#").Replace(config))
	expect(t, d.Run("diagnose", "-o", "running.zip"), 1, "exists")
	inspect("broken.zip", map[string]string{"config-problems.txt": "line ", "config.toml": "topic = 'obs'"})
}
