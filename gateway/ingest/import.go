package ingest

import (
	"fmt"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

// receivedBy returns the input through which a receiver takes a line of an export. It is empty if the gateway is
// no receiver, or sealed that bulletin itself.
func receivedBy(cfg *config.Config, e *plugins.Envelope) (input string) {
	if cfg.Station.ID != "" && e.Get(plugins.Sender) == cfg.Station.ID {
		return ""
	}
	return cfg.InputFor(e.Get(plugins.IIIII))
}

// CheckImport says why Import would not take an envelope. A receiver takes all, and holds what is damaged.
func (w *Writer) CheckImport(e *plugins.Envelope) (err error) {
	if receivedBy(w.Routes().Config, e) == "" {
		_, err = envelope.Import(e)
	}
	return err
}

// Import accepts envelopes from another gateway's export, as they are. If one fails CheckImport, none is taken.
// At a receiver they are checked and routed as if they had come through one of its inputs.
func (w *Writer) Import(envelopes []plugins.Envelope) (receipt Receipt, err error) {
	batch, routes, now := new(Batch), w.Routes(), time.Now()
	receivers, received := map[string]*envelope.Receiver{}, []envelope.Sealed(nil)
	for i := range envelopes {
		if input := receivedBy(routes.Config, &envelopes[i]); input != "" {
			if receivers[input] == nil {
				receivers[input] = envelope.NewReceiver(routes.Config, input)
			}
			received = receivers[input].Import(received, &envelopes[i], now)
			continue
		}
		s, err := envelope.Import(&envelopes[i])
		if err != nil {
			return Receipt{}, fmt.Errorf("bulletin %s: %w", s.UUID, err)
		}
		batch.route(routes, &s)
	}
	if receipt, err = w.commitAndCount(batch); err != nil || len(received) == 0 {
		return receipt, err
	}
	// The observer is told that they were handed in, since they do not show that their station's link works.
	batch = receivedBatch(routes, received)
	if err := w.commitObserved(config.SubmitInput, batch, received); err != nil {
		return receipt, err
	}
	receipt.Add(batch.receipt())
	return receipt, nil
}

// Add counts more in.
func (r *Receipt) Add(more Receipt) {
	r.Accepted, r.Repeats, r.Held = r.Accepted+more.Accepted, r.Repeats+more.Repeats, r.Held+more.Held
}
