package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

// monitor streams what an input's tap shows, as one plugins.Event to a line.
func (s *Server) monitor(w http.ResponseWriter, r *http.Request) {
	name := r.FormValue("input")
	tap, err := s.awaitTap(r.Context(), name)
	if err != nil {
		refuse(w, err)
		return
	}
	ctx, end := context.WithCancelCause(r.Context())
	defer end(nil)
	go func() {
		for plugins.Sleep(ctx, time.Second) {
			if s.Tap(name) != tap {
				end(fmt.Errorf("input %s has stopped", name))
			}
		}
	}()
	s.stream(w, r, func(stored.Selection) error {
		err := tap.Watch(ctx, func(events []plugins.Event) error {
			for _, e := range events {
				if err := json.NewEncoder(w).Encode(e); err != nil {
					return err
				}
			}
			return http.NewResponseController(w).Flush()
		})
		if r.Context().Err() != nil {
			return errors.New("the daemon has stopped")
		}
		return err
	})
}

// awaitTap returns an input's tap. The socket answers a moment before a start or a reload has started the inputs.
func (s *Server) awaitTap(ctx context.Context, name string) (*plugins.Tap, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for {
		inputs := s.Config().Inputs
		if _, configured := inputs[name]; !configured {
			return nil, fmt.Errorf("there is no input %q; %s", name, config.Suggest(name, slices.Collect(maps.Keys(inputs))))
		}
		if tap := s.Tap(name); tap != nil {
			return tap, nil
		}
		if !plugins.Sleep(ctx, 20*time.Millisecond) {
			return nil, fmt.Errorf("input %s has not started yet; try again", name)
		}
	}
}

// Monitor visits the traffic of an input from now on.
func (c *Client) Monitor(ctx context.Context, input string, visit func(plugins.Event) error) error {
	return c.eachLine(ctx, "GET /v1/monitor", url.Values{"input": {input}}, func(line []byte) error {
		var e plugins.Event
		if err := json.Unmarshal(line, &e); err != nil {
			return err
		}
		return visit(e)
	})
}
