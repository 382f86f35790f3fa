package centre

import (
	"maps"
	"net"
	"net/url"
	"strings"
)

// addShovels adds a province's shovels. All run at the province, so that the national broker holds no
// password of another, and dials nobody.
func (t Topology) addShovels(d *definitions, province string, national url.URL, login *url.Userinfo) {
	national.User = login
	remote := t.shovelURIs(national)
	local := "amqp:///" + url.PathEscape(d.vhost) // no host: within the broker itself
	for _, exchange := range t.exchangesUp() {
		name := "up" + strings.ToLower(strings.TrimPrefix(exchange, t.Up))
		d.addShovel(name, local, t.uplink(exchange), t.uplinkArguments(), remote, exchange)
	}
	d.addShovel("down", remote, commandQueue(province), t.queueArguments(), local, t.Down)
}

// shovelURIs returns the national broker's URI with a shovel's options, or a list of such URIs for it to try in turn.
func (t Topology) shovelURIs(national url.URL) any {
	given, host := national.Query(), national.Hostname()
	uri := func(certificateName string) string {
		query := url.Values{"heartbeat": {"10"}, "connection_timeout": {"15000"}}
		if national.Scheme == "amqps" {
			// Left to itself, the shovel of older releases accepts any certificate.
			maps.Copy(query, url.Values{"verify": {"verify_peer"}, "cacertfile": {t.CAFile}})
			if net.ParseIP(host) == nil { // without a name, the certificate is checked against the address
				query.Set("server_name_indication", certificateName)
			}
		}
		maps.Copy(query, given)
		national.RawQuery = strings.ReplaceAll(query.Encode(), "%2A", "*")
		return national.String()
	}
	// A shovel compares a certificate's names letter for letter. To accept a wildcard certificate for the host,
	// as other TLS clients do, it has to ask for that very wildcard.
	_, parent, _ := strings.Cut(host, ".")
	exact, wildcard := uri(host), uri("*."+parent)
	if exact == wildcard || !strings.Contains(parent, ".") {
		return exact
	}
	return []string{exact, wildcard}
}
