// Package commands runs what the centre, or a local operator, asks of a station.
//
// A command is journalled before its sender is acknowledged, and marked before it is written to a
// device. Its one final result is committed in the same transaction as the journal entry that closes
// it. A crash can therefore leave a command waiting, and it then runs, or marked, and it is then
// reported as unknown. None is written twice.
//
// It knows no device: each input says which lines only read. It reaches the gateway only through [Host], and
// of this module it imports only the contract and the packages config, envelope and period.
package commands

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"

	"stationgate/gateway/config"
	"stationgate/plugins"
)

// MaxWaiting is how many commands may wait for their turn.
const MaxWaiting = 100

// Result is the outcome of a command, to be spooled as a bulletin.
type Result struct {
	Command string // its UUID
	Sink    string // that brought it; empty for a local one
	Station string
	State   string
	Body    []byte
}

// Host is what the executor needs of the gateway.
type Host interface {
	Config() *config.Config
	// Scan visits, in key order, the journal's own keys that start with prefix.
	Scan(prefix string, visit func(key string, value []byte) error) error
	// Commit makes the changes, and spools the result if there is one, in one durable transaction.
	// A nil value deletes its key.
	Commit(changes map[string][]byte, result *Result) error
	// Commander fails if the input is down, and with plugins.ErrUnsupported if it takes no commands.
	Commander(input string) (plugins.Commander, error)
	StatusJSON() ([]byte, error)
	// StationsOf returns the stations whose observations an input has been giving.
	StationsOf(input string) []string
	// Resend queues the stored bulletins of a range for a sink again, or for all that match if sink is empty.
	Resend(ctx context.Context, r Range, sink string) (found, queued int, err error)
	// Backfill has the missing slots of a range fetched in the background, by one input or, if it is empty, by all.
	Backfill(r Range, input string) (asked int, err error)
	// Slots counts the slots of such a range that came live, and those that came from history.
	Slots(r Range, input string) (live, backfilled int)
	// Age reads a clock that never jumps, and goes on across restarts.
	Age() time.Duration
}

// Executor runs commands one at a time, in the order in which they came.
type Executor struct {
	host    Host
	log     *slog.Logger
	journal *journal
	wake    chan struct{}

	uncertainUntil time.Duration // the Age before which a waiting command may have run
	awaySince      time.Time     // see JournalIsAway

	taking  sync.Mutex // makes the check for a repeat and the journalling one step
	callers sync.Map   // UUID to the chan Entry of a local caller
}

// Open reads the journal. It writes nothing.
func Open(host Host, log *slog.Logger) (*Executor, error) {
	j, err := openJournal(host, host.Scan, log)
	if err != nil {
		return nil, fmt.Errorf("read the command journal: %w", err)
	}
	return &Executor{host: host, log: log, journal: j, wake: make(chan struct{}, 1)}, nil
}

// Distrust says that the journal may have lost its newest changes, so that a command which seems to be
// waiting may have run. Call it before Run. Such commands are then reported as unknown.
func (x *Executor) Distrust() { x.uncertainUntil = x.host.Age() }

// JournalIsAway says that earlier commands are in a journal on a disk that is away. Call it before Run.
// A change that was sent before now may have run there, and so is reported as unknown.
func (x *Executor) JournalIsAway() { x.awaySince = time.Now() }

// Take journals a command that a sink brought. Once it returns nil the command is sure of a result,
// and may be acknowledged. A repeat of a UUID does nothing.
func (x *Executor) Take(sink string, c plugins.Command) error {
	x.taking.Lock()
	defer x.taking.Unlock()

	cfg := x.host.Config()
	r, fault := read(cfg, sink, c)
	repeat, err := x.journal.knows(r.UUID)
	if err != nil {
		return fmt.Errorf("read the command journal: %w", err)
	}
	if repeat {
		x.log.Debug("command is a repeat", "uuid", r.UUID)
		return nil
	}
	r.Taken, r.TakenAge = time.Now().UTC(), x.host.Age()
	if fault == nil {
		fault = r.checkAge(r.Taken, r.TakenAge, false)
	}
	if _, waiting := x.journal.next(); fault == nil && waiting >= MaxWaiting {
		fault = fmt.Errorf("%d commands are waiting already, which is the limit", MaxWaiting)
	}
	if fault != nil {
		return x.finish(r, stateOf(fault, Refused), []byte(fault.Error()))
	}
	if err := x.journal.put(r, nil); err != nil {
		return err
	}
	plugins.Wake(x.wake)
	return nil
}

// Do runs a local command under the same rules, and returns its entry with the whole reply.
func (x *Executor) Do(ctx context.Context, line, input, who string) (Entry, error) {
	id, finished := uuid.NewString(), make(chan Entry, 1)
	x.callers.Store(id, finished)
	defer x.callers.Delete(id)

	err := x.Take("", plugins.Command{Body: []byte(line), Origin: who, Headers: map[string]string{
		plugins.UUID.String():     id,
		plugins.SendTime.String(): time.Now().Format(time.RFC3339Nano),
		plugins.Receiver.String(): input,
	}})
	if err != nil {
		return Entry{}, err
	}
	select {
	case e := <-finished:
		return e, nil
	case <-ctx.Done():
		return Entry{}, fmt.Errorf("command %s has no result yet, and may still run: %w", id, ctx.Err())
	}
}

// Run works through the journal until ctx ends. It outlasts a spool that cannot be written.
func (x *Executor) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		r, waiting := x.journal.next()
		if waiting == 0 {
			select {
			case <-x.wake:
			case <-ctx.Done():
			}
			continue
		}
		reply, err := x.execute(ctx, &r)
		if errors.Is(err, errNotStarted) {
			break
		}
		state := Done
		if err != nil {
			state = stateOf(err, Failed)
			if len(reply) == 0 {
				reply = []byte(err.Error())
			}
		}
		x.retryWrite(ctx, func() error { return x.finish(r, state, reply) })
	}
	return nil
}

// finish closes a command's entry and spools its result, both or neither.
func (x *Executor) finish(r record, state string, body []byte) error {
	r.State, r.Finished = state, time.Now().UTC()
	r.setReply(body[:min(len(body), maxKeptReply)])
	result := Result{Command: r.UUID, Sink: r.Sink, Station: r.Station, State: state, Body: body}
	if err := x.journal.put(r, &result); err != nil {
		return err
	}
	x.log.Info("command "+state, "line", r.Line, "who", r.Who, "sink", r.Sink, "uuid", r.UUID)
	if caller, ok := x.callers.LoadAndDelete(r.UUID); ok {
		r.setReply(body)
		caller.(chan Entry) <- r.Entry
	}
	return nil
}

// retryWrite tries a write to the journal until it works, and reports false if ctx ended first.
func (x *Executor) retryWrite(ctx context.Context, write func() error) bool {
	for try := 0; ; try++ {
		err := write()
		if err == nil {
			return true
		}
		if try == 0 {
			x.log.Error("commands wait until the spool can be written", "error", err)
		}
		if !plugins.Sleep(ctx, time.Second) {
			return false
		}
	}
}
