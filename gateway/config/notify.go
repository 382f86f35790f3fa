package config

import (
	"net/url"
	"time"

	"stationgate/plugins"
)

// Notify is how someone is told of alarms, and of there being none.
type Notify struct {
	URL       plugins.Secret   `toml:"url"`        // of a webhook
	Form      string           `toml:"form"`       // of its messages
	TokenFile plugins.File     `toml:"token_file"` // of a bearer token, or of DingTalk's secret for signing
	CAFile    plugins.File     `toml:"ca_file"`
	After     plugins.Duration `toml:"after"`    // how long an alarm stands before it is told
	Severity  string           `toml:"severity"` // the least that is told

	AliveURL   plugins.Secret   `toml:"alive_url"` // is fetched while the verdict is OK
	AliveEvery plugins.Duration `toml:"alive_every"`
}

// The forms of a notification.
const (
	JSON     = "json"
	DingTalk = "dingtalk"
	WeCom    = "wecom"
	Slack    = "slack"
	Ntfy     = "ntfy"
)

func defaultNotify() Notify {
	return Notify{Form: JSON, Severity: "warning", After: plugins.Duration(5 * time.Minute), AliveEvery: plugins.Duration(5 * time.Minute)}
}

func (l *loader) validateNotify(n *Notify) {
	l.oneOf("notify.form", &n.Form, JSON, DingTalk, WeCom, Slack, Ntfy)
	l.oneOf("notify.severity", &n.Severity, "warning", "critical")
	for key, text := range map[string]plugins.Secret{"notify.url": n.URL, "notify.alive_url": n.AliveURL} {
		// The URL is not quoted, since it is mostly the secret itself.
		if u, err := url.Parse(string(text)); text != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
			l.fault(key, "this is not a URL that starts with https:// or http://")
		}
	}
	if child(l.config.source, "notify") != nil && n.URL == "" && n.AliveURL == "" {
		l.fault("notify", "nobody is told; give a url, an alive_url, or both")
	}
	if n.AliveEvery.Std() < time.Second {
		l.fault("notify.alive_every", `must be at least a second, such as "5m"`)
	}
}
