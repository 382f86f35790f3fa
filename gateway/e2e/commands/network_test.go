//go:build servers || bench

package commands

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
)

// The tests share one network, and take their stations from BCWH's 50001 to 50099. The rest have
// parts of their own to play.
func stationList() string {
	list := "station,province,gateway\n57494,BCWH\nQ1001,BCWH,57494\n54511,BEPK\n54512,BEPK\n54513,BEPK\n58362,BCSH\n58363,BCSH\n59287,BCGZ\n59288,BCGZ\n56294,BCCD\n56295,BCCD\n"
	for id := 50001; id < 50100; id++ {
		list += fmt.Sprintln(id, ",BCWH")
	}
	return list
}

var shared struct {
	once     sync.Once
	network  rig.Network
	stations atomic.Int64
}

func network(t *testing.T) rig.Network {
	t.Helper()
	shared.once.Do(func() {
		rabbit, err := rig.NewRabbit(rig.RabbitOptions{Plugins: []string{rig.Shovel}})
		rig.Must(t, err)
		rig.AtExit(rabbit.Close)
		n := rig.Network{Rabbit: rabbit}
		n.Import(t, n.Generate(t, stationList(), n.URL(rig.National), "--queue", "NORTH=province:BEPK", "--queue", "SUN=radiation-*",
			"--queue", "ALL=*", "--provincial", "BCGZ")...)
		rig.Eventually(t, "the shovels", func() bool { return n.Shovels(t) == 10 })
		shared.network = n
	})
	if shared.network.Rabbit == nil {
		t.Fatal("the network did not start")
	}
	return shared.network
}

// remote is a station as the national centre sees it, through a plain AMQP client.
type remote struct {
	*station
	results
	national *rig.Vhost
	link     *rig.Link // from the station to its province
	queue    string    // gets what the station sends
}

func newRemote(t *testing.T) *remote {
	t.Helper()
	n, id := network(t), fmt.Sprint(50000+shared.stations.Add(1))
	r := &remote{national: n.Vhost(t, rig.National), link: rig.NewLink(t, n.Rabbit.Addr), queue: "test." + id}
	r.station = newStation(t, id, n.Gateway(id, rig.Province, r.link.Addr)+`retry = "200ms"`)
	r.national.Declare(rig.Exchange, r.queue, "R.OBS.BCWH.N."+id+".CTL_RESULT", nil)
	return r
}

// listen gathers the station's results.
func (r *remote) listen() *remote {
	r.national.Consume(r.queue, func(d amqp.Delivery) {
		h := func(name string) string { return rig.Header(d, name) }
		r.add(result{h("UUID"), h("DataID"), h("TaskState"), h("Type"), h("IIIII"), string(d.Body)})
	})
	return r
}

func (r *remote) key() string { return "R.OBS_CTL.BCWH.N." + r.id + ".CMD" }

// send publishes a fresh command on the national broker, and returns its UUID. Pairs of a name and a
// value replace its headers.
func (r *remote) send(line string, pairs ...string) string {
	r.t.Helper()
	headers := amqp.Table{"UUID": uuid.NewString(), "SendTime": stamp(time.Now())}
	for i := 0; i < len(pairs); i += 2 {
		headers[pairs[i]] = pairs[i+1]
	}
	r.national.Publish(rig.CommandExchange, r.key(), headers, line)
	return fmt.Sprint(headers["UUID"])
}

func (r *remote) ask(line string, pairs ...string) result {
	r.t.Helper()
	return r.of(r.t, r.send(line, pairs...))
}
