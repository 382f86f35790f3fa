package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/health"
	"stationgate/plugins"
)

const requestTime = 30 * time.Second

// slackText escapes the three characters to which Slack gives a meaning even in plain text.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// post sends a message in the configured form.
func post(ctx context.Context, cfg *config.Config, m Message) error {
	settings := cfg.Notify
	secret, err := plugins.Login{PasswordFile: settings.TokenFile}.Secret()
	if err != nil {
		return fmt.Errorf("token_file: %w", errors.Unwrap(err))
	}
	target, _ := url.Parse(string(settings.URL)) // it has been validated
	token, header := strings.TrimSpace(string(secret)), http.Header{"Content-Type": {"application/json"}}
	if token != "" && settings.Form == config.DingTalk {
		sign(target, token, time.Now())
	} else if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}

	var body []byte // plain data always encodes
	switch settings.Form {
	case config.DingTalk, config.WeCom:
		body, _ = json.Marshal(map[string]any{"msgtype": "text", "text": map[string]string{"content": m.Text}})
	case config.Slack:
		body, _ = json.Marshal(map[string]any{"text": slackText.Replace(m.Text), "mrkdwn": false})
	case config.Ntfy:
		_, lines, _ := strings.Cut(m.Text, "\n")
		body = []byte(lines)
		header.Set("Content-Type", "text/plain; charset=utf-8")
		if header.Set("Title", m.title()); m.Verdict == health.Critical {
			header.Set("Priority", "high")
		}
	default:
		body, _ = json.Marshal(m)
	}
	reply, err := call(ctx, settings, http.MethodPost, target, header, body)
	if err != nil || settings.Form != config.DingTalk && settings.Form != config.WeCom {
		return err
	}
	// These two refuse with status 200. Their errmsg is left out, since it can quote the request.
	var answer struct{ Errcode *int }
	if json.Unmarshal(reply, &answer) != nil || answer.Errcode == nil {
		return fmt.Errorf("%s does not answer as a %s robot does: check url and form", target.Host, settings.Form)
	} else if *answer.Errcode != 0 {
		return fmt.Errorf("%s refuses the message with errcode %d: check the key in url, and the robot's security settings", target.Host, *answer.Errcode)
	}
	return nil
}

// sign adds what DingTalk asks of a robot that has a secret. It accepts a clock that is up to an hour off.
func sign(target *url.URL, secret string, now time.Time) {
	timestamp, mac, query := strconv.FormatInt(now.UnixMilli(), 10), hmac.New(sha256.New, []byte(secret)), target.Query()
	mac.Write([]byte(timestamp + "\n" + secret))
	query.Set("timestamp", timestamp)
	query.Set("sign", base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	target.RawQuery = query.Encode()
}

func fetchAlive(ctx context.Context, settings config.Notify) error {
	target, _ := url.Parse(string(settings.AliveURL)) // it has been validated
	_, err := call(ctx, settings, http.MethodGet, target, http.Header{}, nil)
	return err
}

// call makes one request, and follows no redirect. Its errors name only the host, since the rest of the URL is a secret.
func call(ctx context.Context, settings config.Notify, method string, target *url.URL, header http.Header, body []byte) (reply []byte, err error) {
	tls, err := plugins.TLS{CAFile: settings.CAFile}.ClientConfig()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL is not valid")
	}
	request.Header = header
	if password, ok := target.User.Password(); ok && header.Get("Authorization") == "" {
		request.SetBasicAuth(target.User.Username(), password)
	}
	response, err := (&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tls, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be reached: %w", target.Host, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s answered %d %s", target.Host, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return io.ReadAll(io.LimitReader(response.Body, 4<<10))
}
