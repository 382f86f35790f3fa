//go:build servers

package commands

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
)

func awaitArchive(t *testing.T, receiver *rig.Daemon, folder string, count int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(count, " files in ", folder), func() bool {
		files, _ := filepath.Glob(receiver.Path("archive/" + folder + "/Z_*"))
		return len(files) == count
	})
}

// The steps share a node of their own, and each starts where the last one ended.
func TestANetworkIsKeptUpFromItsFolder(t *testing.T) {
	t.Parallel()
	certs := rig.NewCertsFor(t, "*.centre.test")
	n := rig.Network{Rabbit: rig.StartRabbit(t, rig.RabbitOptions{Plugins: []string{rig.Shovel}, TLS: certs})}
	// The node looks names up in its own table alone. Releases before 3.13 ignore the default queue type.
	n.Rabbit.Eval(t, `inet_db:add_host({127,0,0,1}, ["mq.centre.test", "mq.other.test", "localhost"]), inet_db:set_lookup([file]),
		application:set_env(rabbit, default_queue_type, rabbit_quorum_queue).`)
	_, port, _ := net.SplitHostPort(n.Rabbit.TLSAddr)
	at := func(host string) string {
		return "amqps://" + host + ":" + port + "/BABJ?certfile=" + certs.ClientCert + "&keyfile=" + certs.ClientKey
	}
	const list, leaver = "station,province\n57494,BCWH\n", "57461,BCWH\n"
	n.Import(t, n.Generate(t, list+leaver, at("mq.other.test"), "--shovel-ca-file", certs.CA, "--broker", "amqp://"+n.Rabbit.Addr, "--quorum", "--bundles")...)
	national, province := n.Vhost(t, rig.National), n.Vhost(t, rig.Province)

	t.Log("a shovel takes a wildcard certificate for its own domain, and one for its address")
	rig.Eventually(t, "a shovel to refuse another domain's certificate", func() bool {
		log, _ := os.ReadFile(n.Rabbit.Dir + "/log")
		return strings.Count(string(log), "hostname_check_failed") >= 6
	})
	if running := n.Shovels(t); running > 0 {
		t.Errorf("%d shovels trust another domain's certificate", running)
	}
	for _, host := range []string{"mq.centre.test", "127.0.0.1"} {
		n.Import(t, n.Generate(t, list+leaver, at(host))...)
		rig.Eventually(t, "the shovels to reach "+host, func() bool {
			return n.Shovels(t) == 3 && strings.Contains(n.Rabbit.Eval(t, `lists:flatten(io_lib:format("~p", [rabbit_shovel_status:status()])).`), host)
		})
	}

	t.Log("bundles reach the audit and the receiver, and a plain consumer gets them unpacked")
	audit := n.Audit(t, "--url", n.URL(rig.National))
	lines, gateways := map[string]*rig.Pty{}, map[string]*rig.Daemon{}
	for _, id := range []string{"57494", "57461"} {
		lines[id] = rig.NewPty(t)
		gateways[id] = rig.NewDaemon(t, n.Station(t, id)+"retry = '200ms'\n"+lines[id].Input("aws")).Start().WaitUp()
		lines[id].WriteLine(rig.Frame(id, 0))
	}
	national.Declare("X.OBS.BUNDLES", "test.bundles", "R.OBS.*.*.*.A.#", nil)
	lines["57494"].WriteLine(rig.Frame("57494", 1))
	national.Collect("test.bundles").Wait(1)
	if depth := national.Depth(rig.Queue); depth > 0 {
		t.Errorf("%d messages reached a plain consumer's queue with no receiver running", depth)
	}
	for _, key := range []string{"R.OBS.BCWH.N.57461.OTHER", "R.OBS.BEPK.N.57494.OTHER"} {
		if err := as(t, n, "57494", "BCWH", send("X.OBS.BUNDLES", key)); !forbidden(err) {
			t.Errorf("a bundle under %s: %v", key, err)
		}
	}
	plain := national.Collect(rig.Queue)
	receiver := n.Receiver(t, rig.National, "amqps://127.0.0.1:"+port, "amqp://"+n.Rabbit.Addr).Start()
	awaitArchive(t, receiver, "BCWH/*/2020/01", 3)
	for _, d := range plain.Wait(3) {
		if rig.Header(d, "IIIII") == "" || !strings.HasPrefix(d.RoutingKey, "R.OBS.BCWH.N.") {
			t.Errorf("a plain consumer got %s: %q", d.RoutingKey, d.Body)
		}
	}
	var report struct {
		Series []struct {
			Kind     string
			Received int
		}
	}
	audit(&report)
	if got := fmt.Sprint(report.Series); !strings.Contains(got, "{surface-minute 1}") || !strings.Contains(got, "{surface-minute 2}") {
		t.Errorf("the audit counted %s", got)
	}

	t.Log("a station that is away keeps its old password, and the shovel moves to its new one")
	n.Import(t, n.Generate(t, list+leaver, "", "--new-password", "57494,shovel.BCWH")...)
	gateway := gateways["57494"]
	gateway.Stop()
	gateway.Start().WaitUp()
	lines["57494"].WriteLine(rig.Frame("57494", 2))
	awaitArchive(t, receiver, "BCWH/57494/2020/01", 3)
	old, err := os.ReadFile(n.PasswordFile("57494"))
	rig.Must(t, err)
	login := amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "57494", Password: strings.TrimSpace(string(old))}}}
	open, err := amqp.DialConfig(n.URL(rig.Province), login)
	rig.Must(t, err)
	defer open.Close()
	gateway.WriteConfig(n.Station(t, "57494") + lines["57494"].Input("aws"))
	gateway.MustRun("reload")

	t.Log("the old password ends and a station is retired, open connections included")
	n.Generate(t, list, "", "--end-old-password", "all,shovel.BCWH")
	n.Generate(t, list, "") // A run that never reaches a broker must not make the next one forget.
	n.RunScript(t, rig.National)
	n.RunScript(t, rig.Province)
	rig.Eventually(t, "the connection with the old password to end", open.IsClosed)
	if conn, err := amqp.DialConfig(n.URL(rig.Province), login); err == nil {
		t.Error("the old password still logs in", conn.Close())
	}
	gateways["57461"].WaitStatus("the retired station to be cut off", func(s rig.Status) bool { return !s.Sink("province").Up })
	left := n.Rabbit.Eval(t, `lists:flatten(io_lib:format("~p", [{rabbit_auth_backend_internal:list_users(),
		rabbit_binding:list(<<%q>>), rabbit_binding:list(<<%q>>)}])).`, national.Name, province.Name)
	if strings.Contains(left, "57461") || strings.Contains(left, `shovel.BCWH\"`) || !strings.Contains(left, "57494.2") {
		t.Errorf("the broker has these users and bindings: %s", left)
	}
	lines["57494"].WriteLine(rig.Frame("57494", 3))
	awaitArchive(t, receiver, "BCWH/57494/2020/01", 4)
	n.RunScript(t, rig.Province) // It is safe to run again.
}
