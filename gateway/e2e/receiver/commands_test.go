//go:build servers

package receiver

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/amqp"
	"stationgate/plugins/kafka"
)

// sendStatus opens an input as the gateway would, and has it send @status to a station.
func sendStatus(t *testing.T, config plugins.InputConfig, station string) (id string, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	rig.Must(t, config.Validate())
	in, err := config.Open(ctx, plugins.Env{Name: "stations"})
	rig.Must(t, err)
	defer in.Close()
	id = uuid.NewString()
	headers := []plugins.Header{{Name: "UUID", Value: id}, {Name: "SendTime", Value: time.Now().UTC().Format(time.DateTime)}, {Name: "lifeCycle", Value: "600"}}
	return id, in.(plugins.CommandSender).SendCommand(ctx, plugins.Address{Province: rig.Province, Station: station}, headers, "@status")
}

const onlyResults = archive + "match = [\"result\"]\n"

func expectResult(t *testing.T, receiver *rig.Daemon, id string, err error) {
	t.Helper()
	rig.Must(t, err)
	if result := waitArchived(t, receiver.Start(), 1)[0]; result["DataID"] != id || result["TaskState"] != "done" {
		t.Errorf("the result of %s is %v", id, result)
	}
}

func TestACommandGoesDownThroughRabbitMQ(t *testing.T) {
	t.Parallel()
	v, config := rig.SharedRabbit(t).NewVhost(t), amqp.NewConfig()
	config.URLs, config.Queue, config.Username, config.Password = []string{v.URL()}, rig.Queue, "guest", "guest"
	if _, err := sendStatus(t, config, "57461"); err == nil || !strings.Contains(err.Error(), "no binding for this station") {
		t.Errorf("a command for an unknown station gave %v", err)
	}
	id, err := sendStatus(t, config, rig.Station)
	rig.NewDaemon(t, rig.AMQPSink("province", v.URL())+"commands = true\n").Start()
	expectResult(t, rig.NewDaemon(t, rig.NoStation+rig.AMQPInput("stations", v.URL())+onlyResults), id, err)
}

func aCommandGoesDownThroughKafka(t *testing.T, k *rig.Kafka) {
	k.CreateTopic(t, "results", 1)
	config := kafka.NewConfig()
	config.Brokers, config.Topics = []string{k.Addr}, []string{"results"}
	if _, err := sendStatus(t, config, rig.Station); err == nil || !strings.Contains(err.Error(), "topic obs-ctl does not exist") {
		t.Errorf("a command without its topic gave %v", err)
	}
	k.CreateTopic(t, "obs-ctl", 2)
	id, err := sendStatus(t, config, rig.Station)
	rig.NewDaemon(t, rig.KafkaSink("lake", k.Addr, "results")+"commands = true\n").Start()
	expectResult(t, rig.NewDaemon(t, rig.NoStation+rig.KafkaInput("results", k.Addr, "results")+onlyResults), id, err)
}
