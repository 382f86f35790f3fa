package plugintest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stationgate/plugins"
)

// arrived checks that the far side has what was confirmed.
func (c *connection) arrived(confirmed []plugins.Envelope) error {
	if c.ReadBack == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.Patience)
	defer cancel()
	byUUID, byBody := map[string]int{}, map[string]int{}
	for i, e := range confirmed {
		byUUID[e.Get(plugins.UUID)], byBody[string(e.Body)] = i, i
	}
	var order []int
	seen := make([]bool, len(confirmed))
	for len(order) < len(confirmed) {
		stored, err := c.ReadBack(ctx)
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("reading back: %w", err)
		}
		for _, e := range stored {
			i, ours := byBody[string(e.Body)]
			if len(e.Headers) > 0 {
				i, ours = byUUID[e.Get(plugins.UUID)]
			}
			if !ours || seen[i] {
				continue
			}
			if err := compare(confirmed[i], e); err != nil {
				return err
			}
			seen[i], order = true, append(order, i)
		}
		if missing := len(confirmed) - len(order); missing > 0 && !plugins.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("it confirmed %d bulletins, but the far side lacks %d of them", len(confirmed), missing)
		}
	}
	if !c.Unordered && !slices.IsSorted(order) {
		return errors.New("the bulletins of one stream arrived out of order")
	}
	return nil
}

func compare(sent, got plugins.Envelope) error {
	if !bytes.Equal(sent.Body, got.Body) {
		return fmt.Errorf("a body changed on the way: %d bytes, %.24q, arrived as %d bytes, %.24q", len(sent.Body), sent.Body, len(got.Body), got.Body)
	}
	for _, h := range sent.Headers {
		if len(got.Headers) > 0 && !slices.Contains(got.Headers, h) {
			return fmt.Errorf("the header %s = %q was lost or changed on the way", h.Name, h.Value)
		}
	}
	return nil
}
