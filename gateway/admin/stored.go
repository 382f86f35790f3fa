package admin

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

// errorTrailer carries an error that came after a stream of lines had begun.
const errorTrailer = "Stationgate-Error"

// Row is what list tells of a stored bulletin.
type Row struct {
	UUID      string   `json:"uuid"`
	Observed  string   `json:"observed"` // as in the envelope: UTC
	Accepted  string   `json:"accepted"`
	Kind      string   `json:"kind"`
	Station   string   `json:"station"`
	Input     string   `json:"input"`
	Filename  string   `json:"filename"`
	Bytes     int      `json:"bytes"`
	Owed      []string `json:"owed,omitempty"`
	Delivered []string `json:"delivered,omitempty"`
	Held      string   `json:"held,omitempty"`    // the reason
	HeldBy    string   `json:"held_by,omitempty"` // the sink that refused it
}

func rowOf(b *stored.Bulletin) Row {
	e := &b.Envelope
	length, _ := strconv.Atoi(e.Get(plugins.Length)) // the gateway wrote it
	return Row{
		UUID: e.Get(plugins.UUID), Observed: e.Get(plugins.OBSTime), Accepted: e.Get(plugins.SendTime),
		Kind: e.Kind, Station: e.Get(plugins.IIIII), Input: e.Input, Filename: e.Get(plugins.Filename), Bytes: length,
		Owed: b.Owed, Delivered: b.Delivered, Held: b.Held, HeldBy: b.HeldBy,
	}
}

func appendRow(dst []byte, b *stored.Bulletin) []byte {
	text, _ := json.Marshal(rowOf(b)) // strings and numbers always marshal
	return append(append(dst, text...), '\n')
}

func appendEnvelope(dst []byte, b *stored.Bulletin) []byte {
	return append(b.Envelope.AppendJSON(dst), '\n')
}

func selectionQuery(sel stored.Selection) url.Values {
	query := url.Values{
		"kind": sel.Kinds, "sink": {sel.Sink}, "newest": {strconv.Itoa(sel.Newest)}, "before": {strconv.FormatUint(sel.Before, 10)},
		"held": {strconv.FormatBool(sel.Held)}, "damaged": {strconv.FormatBool(sel.Damaged)}, "owed": {strconv.FormatBool(sel.Owed)},
	}
	for name, t := range map[string]time.Time{"from": sel.From, "to": sel.To} {
		if !t.IsZero() {
			query.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return query
}

// selection reads what selectionQuery wrote. A misspelt name is an error, not an empty list.
func (s *Server) selection(query url.Values) (sel stored.Selection, err error) {
	sel.Held, sel.Damaged, sel.Owed = query.Get("held") == "true", query.Get("damaged") == "true", query.Get("owed") == "true"
	sel.Newest, _ = strconv.Atoi(query.Get("newest")) // without a number, all
	sel.Before, _ = strconv.ParseUint(query.Get("before"), 10, 64)
	if sel.From, sel.To, err = timeRange(query); err != nil {
		return sel, err
	}
	if sel.Sink, err = s.sinkNamed(query.Get("sink")); err != nil || !query.Has("kind") {
		return sel, err
	}
	kinds := slices.Collect(maps.Keys(s.Config().Kinds))
	for _, sink := range s.Health.Status().Sinks {
		kinds = slices.AppendSeq(kinds, maps.Keys(sink.ByKind)) // a backlog can outlive its kind's section
	}
	slices.Sort(kinds)
	kinds = slices.Compact(kinds)
	for _, pattern := range query["kind"] {
		if pattern, err = config.Pattern(pattern, "kind", kinds); err != nil {
			return sel, err
		}
		sel.Kinds = append(sel.Kinds, pattern)
	}
	return sel, nil
}

func timeRange(query url.Values) (from, to time.Time, err error) {
	for name, t := range map[string]*time.Time{"from": &from, "to": &to} {
		if text := query.Get(name); text != "" && t.UnmarshalText([]byte(text)) != nil {
			return from, to, fmt.Errorf("%s: %q is not a time such as 2027-01-01T05:00:00Z", name, text)
		}
	}
	return from, to, nil
}

func (s *Server) sinkNamed(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	names := slices.Collect(maps.Keys(s.Config().Sinks))
	for _, sink := range s.Health.Status().Sinks {
		if sink.Removed {
			names = append(names, sink.Name)
		}
	}
	if !slices.Contains(names, name) {
		return "", fmt.Errorf("there is no sink %q; %s", name, config.Suggest(name, names))
	}
	return name, nil
}

// lines streams the selected bulletins, one to a line.
func (s *Server) lines(appendLine func([]byte, *stored.Bulletin) []byte, once bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.stream(w, r, func(sel stored.Selection) error {
			sel.Once = once
			out := bufio.NewWriterSize(w, 256<<10)
			err := s.Store.List(r.Context(), sel, func(b stored.Bulletin) error {
				_, err := out.Write(appendLine(out.AvailableBuffer(), &b))
				return err
			})
			return errors.Join(err, out.Flush())
		})
	}
}

func (s *Server) follow(w http.ResponseWriter, r *http.Request) {
	s.stream(w, r, func(sel stored.Selection) error {
		control := http.NewResponseController(w)
		err := s.Store.Follow(r.Context(), func(b stored.Bulletin) error {
			if !sel.HasKind(b.Envelope.Kind) {
				return nil
			}
			_, err := w.Write(appendEnvelope(nil, &b))
			return errors.Join(err, control.Flush())
		})
		if err == nil || errors.Is(err, context.Canceled) {
			return errors.New("the daemon has stopped")
		}
		return err
	})
}

func (s *Server) stream(w http.ResponseWriter, r *http.Request, write func(stored.Selection) error) {
	sel, err := s.selection(r.URL.Query())
	if err != nil {
		refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Trailer", errorTrailer)
	_ = http.NewResponseController(w).Flush() // if the caller has gone, write will find out
	if err := write(sel); err != nil {
		w.Header().Set(errorTrailer, err.Error())
	}
}

func (s *Server) resend(r *http.Request) (any, error) {
	sel, err := s.selection(r.URL.Query())
	via, viaErr := s.sinkNamed(r.URL.Query().Get("via"))
	if err := errors.Join(err, viaErr); err != nil {
		return nil, err
	}
	if query := r.URL.Query(); query.Has("relabel") {
		return s.Store.Relabel(r.Context(), sel, query.Get("relabel"))
	}
	return s.Store.Resend(r.Context(), sel, via)
}

// Dropped counts the bulletins of a drop by kind.
type Dropped struct {
	ByKind map[string]int `json:"by_kind"`
	Before uint64         `json:"before"` // in a Selection, it spares all that has come in since
}

func (s *Server) drop(r *http.Request) (any, error) {
	sel, err := s.selection(r.URL.Query())
	if err != nil {
		return nil, err
	}
	sel.Before = cmp.Or(sel.Before, s.Store.NextTicket())
	byKind, err := s.Store.Drop(r.Context(), sel, r.URL.Query().Get("confirm") != "true")
	return Dropped{byKind, sel.Before}, err
}
