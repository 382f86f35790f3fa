package http

import (
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"

	"stationgate/plugins"
)

func FuzzAnyValueStaysInItsPlace(f *testing.F) {
	f.Add("https://h/{Filename}?n={Filename}", " ../%2F\r\n武汉 ")
	f.Fuzz(func(t *testing.T, template, value string) {
		encoded := headerValue(value)
		if back, _ := url.PathUnescape(strings.TrimSpace(encoded)); back != value || !httpguts.ValidHeaderFieldValue(encoded) {
			t.Errorf("%q became %q", value, encoded)
		}
		target, err := parseTarget(plugins.Secret(template))
		if err != nil {
			return
		}
		e := plugins.NewEnvelope(value, nil)
		e.Set(plugins.Filename, value)
		if u, err := url.Parse(target.template.Expand(&e, urlWord)); err == nil && u.Host != target.origin.Host {
			t.Errorf("%q took %q to %s", value, template, u.Host)
		}
	})
}
