package centre

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/commands"
	"stationgate/gateway/config"
	"stationgate/plugins"
)

// The states of a command for which no station has given a result.
const (
	Unroutable = "unroutable" // the national broker knows no such station
	Unanswered = "unanswered" // the wait ended first; it may still run
)

// Command is a line to send, and the stations that it is for.
type Command struct {
	Line   string
	To     []Station
	Input  string // at the station; empty for its only device
	Sender string
	Life   time.Duration
	Wait   time.Duration
}

// Outcome is what became of a Command at one station.
type Outcome struct {
	Station string  `json:"station"`
	UUID    string  `json:"uuid"`
	State   string  `json:"state"`
	Reply   string  `json:"reply"`
	Seconds float64 `json:"seconds"`        // since it was sent; 0 for a late result
	Late    string  `json:"late,omitempty"` // if it is unanswered: the id for LateResults

	ReplyBytes []byte `json:"reply_base64,omitempty"` // set if the reply is not UTF-8, which JSON could not hold
}

// Choose picks the named stations or, with none named, all of a province. Without a list, it takes
// the named ones to be in that province.
func Choose(list []Station, province string, ids []string) (chosen []Station, err error) {
	province = strings.ToUpper(province)
	if province == "" && len(ids) == 0 {
		return nil, errors.New("name a --station or a --province, or give --all")
	}
	if list == nil && (province == "" || len(ids) == 0) {
		return nil, errors.New("give the station list with --list, or else both --station and --province")
	}
	if len(ids) == 0 {
		if chosen = slices.DeleteFunc(slices.Clone(list), func(s Station) bool { return s.Province != province }); len(chosen) == 0 {
			return nil, fmt.Errorf("the list has no station in %q", province)
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		s := Station{ID: id, Province: province, Level: "N", Gateway: id}
		if list != nil {
			at := slices.IndexFunc(list, func(s Station) bool { return s.ID == id && (province == "" || s.Province == province) })
			if at < 0 {
				return nil, fmt.Errorf("the list has no station %q", strings.TrimSpace(province+" "+id))
			}
			s = list[at]
		}
		if err := s.Validate(); err != nil {
			return nil, err
		}
		chosen = append(chosen, s)
	}
	return chosen, nil
}

const (
	// The results of an unanswered command are kept for keepResults after its life has ended, up to resultsLimit.
	keepResults  = 7 * 24 * time.Hour
	resultsLimit = 256 << 20
	// publishAtOnce is how many commands the broker must confirm within stepTimeout.
	publishAtOnce = 1000
)

// commandID returns the UUID of one station's command. It follows from the id of the whole sending, so that
// a later run can tell which results are its own.
func commandID(sending, station string) string {
	return uuid.NewSHA1(uuid.Nil, []byte(sending+" "+station)).String()
}

func newOutcome(station, id, state, reply string) Outcome {
	outcome := Outcome{Station: station, UUID: id, State: state, Reply: reply}
	if !utf8.ValidString(reply) {
		outcome.ReplyBytes = []byte(reply)
	}
	return outcome
}

// resultKeys returns the bindings for the results of some stations: their own if they are few, or else everybody's.
func (n Names) resultKeys(stations []Station) (keys []string) {
	const few = 20
	code := cmp.Or(n.Types[plugins.Result], config.Default().Kinds[plugins.Result].Type)
	if len(stations) > few {
		return []string{upKey("*", "*", code)}
	}
	for _, s := range stations {
		keys = append(keys, upKey("*", s.ID, code), upKey("*", s.Gateway, code))
	}
	return slices.Compact(keys)
}

// Send publishes the command, under a UUID of its own for each station, and reports one outcome for
// each as it comes. It never publishes twice. If any is unanswered, the broker keeps what comes later.
func (b Broker) Send(ctx context.Context, o Command, report func(Outcome)) error {
	if err := commands.CheckLine([]byte(o.Line)); err != nil {
		return fmt.Errorf("no station would take this command: %w", err)
	}
	if o.Life < time.Second || o.Life > 365*24*time.Hour {
		return errors.New("a command's life must be between 1s and a year")
	}
	sending, awaited := strings.ToLower(rand.Text()[:16]), map[string]Station{}
	for _, s := range o.To {
		awaited[commandID(sending, s.ID)] = s
	}
	l, err := b.listen(ctx, subscription{id: sending, keys: b.resultKeys(o.To), life: o.Life + keepResults, limit: resultsLimit})
	if err != nil {
		return err
	}
	defer l.close()

	start := time.Now()
	settle := func(id, state, reply string) {
		outcome := newOutcome(awaited[id].ID, id, state, reply)
		if outcome.Seconds = time.Since(start).Seconds(); state == Unanswered {
			outcome.Late = sending
		}
		report(outcome)
		delete(awaited, id)
	}
	returned := l.channel.NotifyReturn(make(chan amqp.Return, len(awaited)))
	for some := range slices.Chunk(o.To, publishAtOnce) {
		if err := l.within(ctx, func() error { return b.publish(l, o, sending, some) }); err != nil {
			return fmt.Errorf("publish to %s (a command that was stored before this may still run; see `centre results %s`): %w", b.Down, sending, err)
		}
	}
	for len(returned) > 0 { // the broker returns a message before it confirms it
		settle((<-returned).MessageId, Unroutable, "the national broker has no binding for this station")
	}

	ctx, cancel := context.WithTimeout(ctx, o.Wait)
	defer cancel()
	if err = l.collect(ctx, awaited, settle); len(awaited) == 0 {
		l.deleteQueue()
	}
	until := start.Add(o.Life).UTC().Format(plugins.TimeLayout)
	for _, id := range slices.SortedFunc(maps.Keys(awaited), func(a, b string) int { return strings.Compare(awaited[a].ID, awaited[b].ID) }) {
		settle(id, Unanswered, fmt.Sprintf("it may still run until %s UTC; its result will have the DataID %s", until, id))
	}
	return err
}

// LateResults reports the results that came after a Send had stopped waiting, and those that come within wait.
// It leaves them with the broker, for the next call. With the list, it knows a gateway's answer for another station.
func (b Broker) LateResults(ctx context.Context, sending string, list []Station, wait time.Duration, report func(Outcome)) error {
	if !plugins.IsName(sending) {
		return fmt.Errorf("%.70q is not an id that `centre send` has printed", sending)
	}
	l, err := b.listen(ctx, subscription{id: sending})
	if errors.Is(err, errNoQueue) {
		return fmt.Errorf("the broker keeps no results for %s: all were shown when it was sent, or nobody has asked for over a week", sending)
	} else if err != nil {
		return err
	}
	defer l.close()
	listed, shown := map[string]Station{}, map[string]bool{}
	for _, s := range list {
		listed[commandID(sending, s.ID)] = s
	}
	end := time.Now().Add(wait)
	for left := l.waiting; ; left-- {
		patience := time.Until(end)
		if left > 0 {
			patience = max(patience, 5*time.Second) // another reader may have taken them
		} else if patience <= 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(patience):
			return nil
		case d, open := <-l.deliveries:
			if !open {
				return l.lost()
			}
			id := header(d.Headers, plugins.DataID)
			from, _ := originOf(d.RoutingKey)
			station := from.station
			if s, ok := listed[id]; ok && s.Gateway == station {
				station = s.ID
			}
			if id != commandID(sending, station) || shown[id] {
				_ = d.Ack(false) // if that fails, it is passed over again next time
				continue
			}
			shown[id] = true
			report(newOutcome(station, id, header(d.Headers, plugins.TaskState), bodyOf(d)))
		}
	}
}

func (b Broker) publish(l *listener, o Command, sending string, to []Station) error {
	if err := l.channel.Confirm(false); err != nil {
		return err
	}
	var confirms []*amqp.DeferredConfirmation
	for _, s := range to {
		id := commandID(sending, s.ID)
		const mandatory = true
		// No AMQP expiration: the broker would drop a stale command, and nobody would get a result.
		confirm, err := l.channel.PublishWithDeferredConfirm(b.Down, downKey(s, s.Level, "CMD"), mandatory, false, amqp.Publishing{
			MessageId: id, UserId: b.Username, DeliveryMode: amqp.Persistent, ContentType: "text/plain", Body: []byte(o.Line),
			Headers: amqp.Table{
				plugins.UUID.String():      id,
				plugins.IIIII.String():     s.ID,
				plugins.Sender.String():    o.Sender,
				plugins.Receiver.String():  o.Input,
				plugins.SendTime.String():  time.Now().UTC().Format(plugins.TimeLayout + ".000"),
				plugins.LifeCycle.String(): strconv.FormatInt(int64(o.Life/time.Second), 10),
			},
		})
		if err != nil {
			return err
		}
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if confirm.Wait() {
			continue
		}
		if l.channel.IsClosed() {
			return l.lost()
		}
		return errors.New("the broker refused to store it")
	}
	return nil
}

// collect settles the awaited commands from their results, until none is left or ctx ends.
func (l *listener) collect(ctx context.Context, awaited map[string]Station, settle func(id, state, reply string)) error {
	for len(awaited) > 0 {
		select {
		case <-ctx.Done():
			return nil
		case d, open := <-l.deliveries:
			if !open {
				return l.lost()
			}
			id := header(d.Headers, plugins.DataID)
			from, _ := originOf(d.RoutingKey)
			// Only the station, or the gateway that serves it, can answer for it.
			if s, ours := awaited[id]; ours && (from.station == s.ID || from.station == s.Gateway) {
				settle(id, header(d.Headers, plugins.TaskState), bodyOf(d))
			}
			_ = d.Ack(false) // if that fails, the result is shown again as a late one
		}
	}
	return nil
}

// bodyOf undoes the compression that a gateway's sink may apply.
func bodyOf(d amqp.Delivery) string {
	if d.ContentEncoding != "gzip" {
		return string(d.Body)
	}
	var body []byte
	r, err := gzip.NewReader(bytes.NewReader(d.Body))
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(r, plugins.MaxBulletin))
	}
	if err != nil {
		return "the reply cannot be unpacked: " + err.Error()
	}
	return string(body)
}
