package ingest

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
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
	defer in.reporter.Clear(fullOfHeld)
	for len(messages) > 0 {
		var (
			routes    *Routes
			batch     *Batch
			bulletins []envelope.Sealed
			rest      []plugins.Message
		)
		err := untilStored(ctx, func() error {
			// What waits for room goes by the newest config, since that may have the mended list.
			if newest := in.writer.Routes(); newest != routes {
				routes = newest
				bulletins, rest = unpackForCommit(routes.Config, in.Name, messages, min(commitBytes, in.writer.spool.BatchLimit()))
				batch = receivedBatch(routes, bulletins)
			}
			err := in.writer.commitObserved(in.Name, batch, bulletins)
			in.explainFull(err)
			return err
		})
		if err != nil {
			return err
		}
		in.count(batch.receipt(), nil)
		messages = rest
	}
	return nil
}

// unpackForCommit unpacks as many messages as fill a commit of limit bytes, and returns the others.
func unpackForCommit(cfg *config.Config, input string, messages []plugins.Message, limit int) (bulletins []envelope.Sealed, rest []plugins.Message) {
	u, now := unpacker{receiver: envelope.NewReceiver(cfg, input)}, time.Now()
	bulletins = make([]envelope.Sealed, 0, len(messages))
	for size := 0; size < limit && len(messages) > 0; messages = messages[1:] {
		before := len(bulletins)
		bulletins = u.unpack(bulletins, &messages[0], now)
		for i := before; i < len(bulletins); i++ {
			size += memoryOf(&bulletins[i])
		}
	}
	return bulletins, messages
}

const fullOfHeld = "held"

// explainFull raises an alarm while held bulletins are why commits fail, since only a person can make room then.
func (in *Input) explainFull(commitErr error) {
	if !errors.Is(commitErr, spool.ErrFull) || !isMostlyHeld(in.writer.spool) {
		in.reporter.Clear(fullOfHeld)
	} else if !in.reporter.Standing(fullOfHeld) {
		in.reporter.Critical(fullOfHeld, "held bulletins fill the spool, so messages wait at the broker; the newest is held since "+newestHeldReason(in.writer.spool),
			"`stationgate list --held` gives every reason. Mend the cause and run `resend --held`, or `export --held` and then `drop --held`")
	}
}

// isMostlyHeld reports whether most of a spool's bulletins are held. A tiny spool is not what has filled its disk.
func isMostlyHeld(sp *spool.Spool) bool {
	usage, held := sp.Usage(), int64(0)
	for queue, n := range sp.Backlog() {
		if queue.Sink == spool.Held {
			held += n
		}
	}
	return 2*held > usage.Records && usage.Bytes > 1<<20
}

func newestHeldReason(sp *spool.Spool) string {
	reason := "it came; its reason cannot be read"
	search := spool.Search{From: math.MinInt64, To: math.MaxInt64, Owed: true, Descending: true, Sink: func(sink string) bool { return sink == spool.Held }}
	_ = sp.Walk(search, func(it spool.Item, _ spool.Standing) error { // The first record ends the walk.
		if s, err := new(envelope.Opener).Open(it.Record()); err == nil {
			reason = s.Held
		}
		return io.EOF
	})
	return reason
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

// ReceiveHeldBundle stores the bulletins of a bundle that an earlier release held, as if it had just come, and
// returns their number. It stores nothing, and returns 0, if the bundle's version is still too late.
func (w *Writer) ReceiveHeldBundle(held *envelope.Sealed) (int, error) {
	routes, input := w.Routes(), held.Input
	if _, configured := routes.Config.Inputs[input]; !configured {
		input = routes.Config.InputFor(held.Station)
	}
	m := plugins.Message{Body: held.Body, Key: held.Station}
	if held.Station != envelope.Unknown {
		m.From.Station = held.Station
	}
	if held.Province != envelope.Unknown { // The key named it, and so the level too.
		m.From.Province, m.From.Level, m.Key = held.Province, held.Level, held.Province+"."+held.Station
	}
	bulletins, _ := unpackForCommit(routes.Config, input, []plugins.Message{m}, commitBytes)
	if bulletins[0].IsLaterBundle() {
		return 0, nil
	}
	batch := receivedBatch(routes, bulletins)
	batch.Urgent = true // The spool may be full of such bundles.
	return len(bulletins), w.commitObserved(config.SubmitInput, batch, bulletins)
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
