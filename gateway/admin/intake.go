package admin

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net/http"
	"time"

	"stationgate/gateway"
	"stationgate/plugins"
)

const (
	// BatchBytes is how much to hand in at once: each batch costs a sync.
	BatchBytes = 2 << 20

	// A body of control characters takes six bytes for each in JSON.
	longestLine = 6*plugins.MaxBulletin + 1<<20
	maxProblems = 20
	spoolWait   = 30 * time.Second
)

// Outcome says what became of what was handed in.
type Outcome struct {
	gateway.Receipt
	Bad      int      // lines of an export that were not taken
	Problems []string // with the first few of them
}

// Add counts more in.
func (o *Outcome) Add(r gateway.Receipt) {
	o.Accepted, o.Repeats, o.Held = o.Accepted+r.Accepted, o.Repeats+r.Repeats, o.Held+r.Held
}

func (o *Outcome) reject(line int, err error) {
	if o.Bad++; o.Bad <= maxProblems {
		o.Problems = append(o.Problems, fmt.Sprintf("line %d: %v", line, err))
	}
}

// submit takes gob, since a file's name need not be UTF-8.
func (s *Server) submit(r *http.Request) (any, error) {
	var bulletins []plugins.Bulletin
	if err := gob.NewDecoder(http.MaxBytesReader(nil, r.Body, longestLine)).Decode(&bulletins); err != nil {
		return nil, err
	}
	return accept(r.Context(), s.Gateway.Submit, bulletins)
}

var errNoRoom = errors.New("the spool takes nothing now; see `stationgate status`, and hand it in again later")

// accept does not wait for a full spool as an input would: a person is waiting.
func accept[T any](ctx context.Context, take func(context.Context, []T) (gateway.Receipt, error), batch []T) (gateway.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, spoolWait)
	defer cancel()
	receipt, err := take(ctx, batch)
	if err != nil && ctx.Err() != nil {
		err = errNoRoom
	}
	return receipt, err
}

// importLines takes an export. A damaged line costs that line only.
func (s *Server) importLines(r *http.Request) (any, error) {
	var (
		outcome Outcome
		batch   []plugins.Envelope
		numbers []int
		size    int
	)
	lines := bufio.NewScanner(r.Body)
	lines.Buffer(make([]byte, 256<<10), longestLine)
	for number := 1; lines.Scan(); number++ {
		var e plugins.Envelope
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		} else if err := e.UnmarshalJSON(lines.Bytes()); err != nil {
			outcome.reject(number, fmt.Errorf("cut off or damaged (%w)", err))
			continue
		}
		batch, numbers = append(batch, e), append(numbers, number)
		if size += len(lines.Bytes()); size >= BatchBytes {
			if err := s.importBatch(r.Context(), batch, numbers, &outcome); err != nil {
				return nil, err
			}
			batch, numbers, size = batch[:0], numbers[:0], 0
		}
	}
	err := errors.Join(lines.Err(), s.importBatch(r.Context(), batch, numbers, &outcome))
	return outcome, err
}

// importBatch halves a batch that is refused, until it has found the lines that are to blame.
func (s *Server) importBatch(ctx context.Context, batch []plugins.Envelope, numbers []int, outcome *Outcome) error {
	if len(batch) == 0 {
		return nil
	}
	receipt, err := accept(ctx, s.Gateway.Import, batch)
	switch half := len(batch) / 2; {
	case err == nil:
		outcome.Add(receipt)
	case errors.Is(err, errNoRoom):
		return err
	case half == 0:
		outcome.reject(numbers[0], err)
	default:
		if err := s.importBatch(ctx, batch[:half], numbers[:half], outcome); err != nil {
			return err
		}
		return s.importBatch(ctx, batch[half:], numbers[half:], outcome)
	}
	return nil
}
