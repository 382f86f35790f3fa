package host

import (
	"errors"
	"slices"
	"testing"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
	"stationgate/plugins/plugintest"
)

func TestARefusalOfTheConnectionCrossesOver(t *testing.T) {
	_, fromOpen := newStage(t, "refused").tryOpen()
	sending, failing, broken := newStage(t, "refuse"), newStage(t, "good"), newStage(t, "good")
	_ = sending.open().Send(t.Context(), plugintest.Envelopes(1), func(int, error) {})
	_ = failing.open().Send(t.Context(), []plugins.Envelope{plugintest.Envelope("k", []byte("fail refused"))}, func(int, error) {})
	_ = broken.open().Send(t.Context(), []plugins.Envelope{plugintest.Envelope("k", []byte("fail"))}, func(int, error) {})
	for from, err := range map[string]error{"Open": fromOpen, "Send": sending.failure(), "Fail": failing.failure()} {
		if r := plugins.AsRefusal(err); r == nil || r.Final || r.Wait != time.Minute || err.Error() != "login: wrong password" {
			t.Errorf("from %s came %#v", from, err)
		}
	}
	if _, err := newStage(t, "blab").tryOpen(); err == nil || plugins.AsRefusal(err) != nil || plugins.AsRefusal(broken.failure()) != nil {
		t.Errorf("a plain failure became a refusal: %#v, %#v", err, broken.failure())
	}
}

func TestOnlyTheRefusedAttemptIsWithdrawn(t *testing.T) {
	s := newStage(t, "good")
	sink, refused, other := s.open(), new(plugins.Attempt), new(plugins.Attempt)
	send := func(body string, attempts ...*plugins.Attempt) []error {
		var batch []plugins.Envelope
		for _, attempt := range attempts {
			e := plugintest.Envelope("k", []byte(body))
			e.Attempt = attempt
			batch = append(batch, e)
		}
		answers, err := plugintest.Deliver(t.Context(), sink, batch)
		s.must(err)
		return answers
	}
	send("later", refused)
	if got := send("", other, refused, nil, refused, other); !slices.Equal(got, []error{nil, plugins.ErrWithdrawn, nil, plugins.ErrWithdrawn, nil}) {
		t.Errorf("got %v", got)
	}
	// Were this believed, the gateway would send it again at once, for ever, and raise no alarm.
	if got := send("withdrawn", other)[0]; errors.Is(got, plugins.ErrWithdrawn) || plugins.AsRefusal(got) == nil {
		t.Errorf("a false claim of a withdrawal gave %#v", got)
	}
}

func TestAttemptsAreForgottenOnceAnswered(t *testing.T) {
	table, ended := attemptTable{open: map[*plugins.Attempt]*sentAttempt{}}, 0
	for range 1000 {
		batch := &protocol.EnvelopeBatch{Envelopes: []plugins.Envelope{{Attempt: new(plugins.Attempt)}}}
		table.number(batch)
		table.answered(batch.Envelopes[0].Attempt)
		ended += len(batch.Ended)
	}
	if len(table.open) != 1 || ended != 999 {
		t.Errorf("%d attempts are kept, and the plugin was told of the end of %d", len(table.open), ended)
	}
}
