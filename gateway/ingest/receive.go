package ingest

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

// Observer sees the bulletins that come in envelopes, and keeps a record of them in the spool's state.
type Observer interface {
	// Record calls commit once, with the changes to the spool's state that the bulletins cause, under their
	// full keys. It returns commit's error. After an error the same bulletins are offered again.
	//
	// The bulletins include repeats, but none that is damaged or misplaced. They are valid only during the call,
	// which may come from several inputs at once.
	Record(input string, bulletins []envelope.Sealed, commit func(changes map[string][]byte) error) error
}

// commitBytes is how many bytes of unpacked bulletins fill one commit, so that small messages which unpack to
// large bulletins cannot fill the memory.
const commitBytes = 4 << 20

// AcceptMessages implements plugins.MessageIntake.
func (in *Input) AcceptMessages(ctx context.Context, messages []plugins.Message) error {
	routes, now := in.writer.Routes(), time.Now()
	u := unpacker{receiver: envelope.NewReceiver(routes.Config, in.Name)}
	bulletins, size := make([]envelope.Sealed, 0, len(messages)), 0
	for i := range messages {
		before := len(bulletins)
		bulletins = u.unpack(bulletins, &messages[i], now)
		for j := before; j < len(bulletins); j++ {
			size += memoryOf(&bulletins[j])
		}
		if size < commitBytes && i < len(messages)-1 {
			continue
		}
		batch := receivedBatch(routes, bulletins)
		if err := untilStored(ctx, func() error { return in.writer.commitObserved(in.Name, batch, bulletins) }); err != nil {
			return err
		}
		in.count(batch.receipt(), nil)
		bulletins, size = bulletins[:0], 0
	}
	return nil
}

// receivedBatch routes received bulletins. Results and reports that no sink takes are left out instead of
// being held: they are no observations, and the observer has seen them.
func receivedBatch(routes *Routes, bulletins []envelope.Sealed) *Batch {
	const usualLabels = 256 // bytes
	batch := &Batch{Batch: spool.Batch{Records: make([]spool.Record, 0, len(bulletins))}, labels: make([]byte, 0, usualLabels*len(bulletins))}
	for _, s := range bulletins {
		at := len(batch.Records)
		if batch.route(routes, &s); s.Held == envelope.Unmatched && (s.Kind == plugins.Result || s.Kind == plugins.Report) {
			batch.Records = batch.Records[:at]
		} else if at < len(batch.Records) {
			batch.Records[at].Series = seriesOf(&s)
		}
	}
	return batch
}

// seriesOf hashes a bulletin's station and Type, which all its repeats share.
func seriesOf(s *envelope.Sealed) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(s.Station + " " + s.Type)) // A hash takes everything.
	return hash.Sum64()
}

// AddAdmitted adds a received bulletin that was misplaced, and that the list now admits. It is checked for
// repeats as on its arrival, since its station may have sent it again meanwhile.
func (b *Batch) AddAdmitted(s *envelope.Sealed, sinks []string) {
	s.Timed = true
	b.Add(s, sinks)
	b.Records[len(b.Records)-1].Series, b.admitted = seriesOf(s), append(b.admitted, *s)
}

// CommitResent stores a batch of bulletins that were here before. The observer sees those that have only now been admitted.
func (w *Writer) CommitResent(batch *Batch) error {
	if len(batch.admitted) == 0 {
		return w.Commit(batch.Batch)
	}
	return w.commitObserved(config.SubmitInput, batch, batch.admitted)
}

// commitObserved commits a batch together with the observer's record of its bulletins.
func (w *Writer) commitObserved(input string, batch *Batch, bulletins []envelope.Sealed) error {
	commit := func(changes map[string][]byte) error {
		batch.State = changes
		return w.Commit(batch.Batch)
	}
	if w.Observer == nil {
		return commit(nil)
	}
	return w.Observer.Record(input, sound(bulletins), commit)
}

// sound returns the bulletins that are not held. It copies them only if some are.
func sound(bulletins []envelope.Sealed) []envelope.Sealed {
	isHeld := func(s envelope.Sealed) bool { return s.Held != "" }
	if !slices.ContainsFunc(bulletins, isHeld) {
		return bulletins
	}
	return slices.DeleteFunc(slices.Clone(bulletins), isHeld)
}

// commandTime bounds the sending of one command.
const commandTime = 30 * time.Second

// SendCommand sends a line down to a station, through the broker that the input reads. The station runs it only
// within life. The id that it returns will be the DataID of the result.
func (in *Input) SendCommand(ctx context.Context, to plugins.Address, line string, life time.Duration) (id string, err error) {
	sender, ok := in.Source().(plugins.CommandSender)
	if !ok {
		return "", fmt.Errorf("input %s is down, or reads from no broker", in.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, commandTime)
	defer cancel()
	id = uuid.NewString()
	return id, sender.SendCommand(ctx, to, []plugins.Header{
		{Name: plugins.UUID.String(), Value: id},
		{Name: plugins.IIIII.String(), Value: to.Station},
		{Name: plugins.Sender.String(), Value: "receiver"},
		{Name: plugins.SendTime.String(), Value: time.Now().UTC().Format(plugins.TimeLayout + ".000")},
		{Name: plugins.LifeCycle.String(), Value: strconv.FormatInt(int64(life/time.Second), 10)},
	}, line)
}
