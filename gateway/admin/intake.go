package admin

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/ingest"
	"stationgate/plugins"
)

const (
	// BatchBytes is how much to hand in at once: each batch costs a sync.
	BatchBytes = 2 << 20

	// A body of control characters takes six bytes for each in JSON.
	longestLine = 6*plugins.MaxBulletin + 1<<20
	maxProblems = 20
)

// Outcome says what became of what was handed in.
type Outcome struct {
	ingest.Receipt
	Bad      int      // lines of an export that were not taken
	Problems []string // with the first few of them
	Taken    Extent
}

// Extent is the stations and the times of observation that some bulletins cover.
type Extent struct {
	Stations map[string]bool
	From, To time.Time
}

// Add widens the extent by one bulletin.
func (x *Extent) Add(station string, observed time.Time) {
	if x.Stations == nil {
		x.Stations, x.From, x.To = map[string]bool{}, observed, observed
	}
	if x.Stations[station] = true; observed.Before(x.From) {
		x.From = observed
	} else if observed.After(x.To) {
		x.To = observed
	}
}

// submit takes gob, since a file's name need not be UTF-8.
func (s *Server) submit(r *http.Request) (any, error) {
	var bulletins []plugins.Bulletin
	if err := gob.NewDecoder(http.MaxBytesReader(nil, r.Body, longestLine)).Decode(&bulletins); err != nil {
		return nil, err
	}
	kinds := s.Config().Kinds
	for _, b := range bulletins {
		if _, known := kinds[b.Kind]; !known && b.Kind != "" {
			return nil, fmt.Errorf("there is no kind %q; %s", b.Kind, config.Suggest(b.Kind, slices.Collect(maps.Keys(kinds))))
		}
	}
	return s.Writer.Submit(bulletins)
}

// importLines takes an export. A damaged line costs that line only.
func (s *Server) importLines(r *http.Request) (any, error) {
	var (
		outcome Outcome
		batch   []plugins.Envelope
		size    int
	)
	flush := func() error {
		receipt, err := s.Writer.Import(batch)
		outcome.Add(receipt)
		batch, size = batch[:0], 0
		return err
	}
	lines := bufio.NewScanner(r.Body)
	lines.Buffer(make([]byte, 256<<10), longestLine)
	var err error
	for number := 1; err == nil && lines.Scan(); number++ {
		// Exports that were joined with cat can have a byte order mark on any line.
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		e, damage := s.readEnvelope(line)
		if damage != nil {
			if outcome.Bad++; outcome.Bad <= maxProblems {
				outcome.Problems = append(outcome.Problems, fmt.Sprintf("line %d: %v", number, damage))
			}
			continue
		}
		if observed, err := time.Parse(plugins.TimeLayout, e.Get(plugins.OBSTime)); err == nil {
			outcome.Taken.Add(e.Get(plugins.IIIII), observed)
		}
		if batch, size = append(batch, e), size+len(line); size >= BatchBytes {
			err = flush()
		}
	}
	if len(batch) > 0 {
		err = flush()
	}
	if err = errors.Join(err, lines.Err()); err != nil {
		return nil, fmt.Errorf("stopped after %d were accepted; it is safe to hand it in again: %w", outcome.Accepted, err)
	}
	return outcome, nil
}

func (s *Server) readEnvelope(line []byte) (e plugins.Envelope, err error) {
	if err := e.UnmarshalJSON(line); err != nil {
		return e, fmt.Errorf("cut off or damaged: %w", err)
	}
	return e, s.Writer.CheckImport(&e)
}
