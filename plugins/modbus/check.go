package modbus

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

// Check finds the port. When live is set it reads each unit once, and shows the values. They are not stored.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	if notes, err = c.CheckPort(); err != nil {
		return nil, fmt.Errorf("device: %w", err)
	} else if !live {
		return notes, nil
	}
	port, err := c.OpenPort(ctx, env)
	if errors.Is(err, line.ErrBusy) {
		return append(notes, c.BusyNote()), nil
	} else if err != nil {
		return notes, fmt.Errorf("device: %w", err)
	}
	p := c.attach(port, env)
	defer p.Close()
	defer context.AfterFunc(ctx, func() { _ = p.Close() })()

	var errs []error
	for i, u := range p.units {
		r := p.readUnit(ctx, u)
		if r.gotData {
			notes = append(notes, fmt.Sprintf("unit %s gives %s", u.device, r.describe()))
		}
		if r.refused != nil {
			errs = append(errs, fmt.Errorf("units.%d.values: unit %s refuses to give %w; %s", i, u.device, r.refused, refusedAdvice))
		}
		if r.unanswered != nil {
			errs = append(errs, fmt.Errorf("units.%d.id: unit %s does not answer: %w; %s", i, u.device, r.unanswered, c.unansweredAdvice()))
		}
	}
	return notes, errors.Join(errs...)
}

func (r *reading) describe() string {
	var values []string
	for _, m := range r.Values {
		if m.Value == nil {
			values = append(values, m.Name+" missing")
		} else {
			values = append(values, strings.TrimSpace(fmt.Sprintf("%s %s %s", m.Name, *m.Value, m.Unit)))
		}
	}
	return strings.Join(values, ", ")
}
