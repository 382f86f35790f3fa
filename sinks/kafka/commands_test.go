//go:build servers

package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// receive returns the bodies of the commands up to the one that says "stop", which it does not take.
func receive(t *testing.T, sink plugins.Sink, stop string) (bodies []string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	err = sink.(plugins.CommandSource).Receive(ctx, func(c plugins.Command) error {
		bodies = append(bodies, fmt.Sprintf("%s %s %s", c.Station, c.Headers["UUID"], c.Body))
		if string(c.Body) == stop {
			return errEnough
		}
		return nil
	})
	return bodies, err
}

func (b broker) commandsComeUntilTakenAndThenNoMore(t *testing.T) {
	c := newConfig(b.Addr, "unused")
	c.CommandTopic, c.CommandGroup = "commands", "commands"
	sink := open(t, c)
	if _, err := receive(t, sink, ""); plugins.AsRefusal(err) == nil || !strings.Contains(err.Error(), "topic commands does not exist") {
		t.Errorf("without the topic: %v", err)
	}
	b.CreateTopic(t, "commands", 1)
	rig.Eventually(t, "the new cluster to keep positions", func() bool {
		_, err := b.Admin().FetchOffsets(t.Context(), c.CommandGroup)
		return err == nil
	})
	b.Produce(t, "commands", "57494", "READDATA", "UUID", "1")
	b.Produce(t, "commands", "58342", "RESET", "UUID", "2")
	b.Produce(t, "commands", "", "RESTORE", "UUID", "3")
	b.Produce(t, "commands", "", "@ping", "UUID", "4", "IIIII", "57494")
	b.Produce(t, "commands", "57494", "first stop", "UUID", "5")
	b.Produce(t, "commands", "57494", "second stop", "UUID", "6")
	for stop, want := range [][]string{
		{"57494 1 READDATA", "57494 4 @ping", "57494 5 first stop"},
		{"57494 5 first stop", "57494 6 second stop"},
	} {
		got, err := receive(t, sink, []string{"first stop", "second stop"}[stop])
		if !errors.Is(err, errEnough) || !slices.Equal(got, want) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func (b broker) commandsComeFromATopicThatWasMadeAgain(t *testing.T) {
	c := newConfig(b.Addr, "unused")
	c.CommandTopic = "commands-remade"
	b.CreateTopic(t, c.CommandTopic, 1)
	source := open(t, c).(plugins.CommandSource)
	bodies := make(chan string, 100)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer cancel()
	receiver.Go(func() {
		defer close(bodies)
		for ctx.Err() == nil {
			_ = source.Receive(ctx, func(c plugins.Command) error { bodies <- string(c.Body); return nil })
		}
	})
	for _, want := range []string{"before", "after"} {
		if want == "after" {
			b.remake(t, c.CommandTopic)
		}
		kcat := exec.CommandContext(ctx, "kcat", "-P", "-b", b.Addr, "-t", c.CommandTopic, "-k", "57494")
		kcat.Stdin = strings.NewReader(want)
		rig.Must(t, kcat.Run())
		if got := <-bodies; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
