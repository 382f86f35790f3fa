package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"stationgate/plugins"
)

// inputConfig makes each line of the file named "in" a bulletin.
type inputConfig struct {
	ignoresStop bool
	intake      chan plugins.Intake

	Farewell string `toml:"farewell"` // handed in as it stops
}

func (*inputConfig) Validate() error { return nil }

func (c *inputConfig) Open(context.Context, plugins.Env) (plugins.Input, error) {
	c.intake = make(chan plugins.Intake, 1)
	return c, nil
}

func (c *inputConfig) Run(ctx context.Context, intake plugins.Intake) error {
	c.intake <- intake
	offset := 0
	err := intake.Positions("offset", func(p plugins.Position) (err error) {
		offset, err = strconv.Atoi(string(p.Value))
		return err
	})
	for ; err == nil && (ctx.Err() == nil || c.ignoresStop); time.Sleep(10 * time.Millisecond) {
		all, _ := os.ReadFile("in")
		var bulletins []plugins.Bulletin
		for line := range bytes.Lines(all[offset : bytes.LastIndexByte(all, '\n')+1]) {
			bulletins, offset = append(bulletins, plugins.Bulletin{Body: line}), offset+len(line)
		}
		if bulletins != nil {
			err = intake.Accept(ctx, bulletins, []plugins.Position{{Key: "offset", Value: []byte(strconv.Itoa(offset))}})
		}
	}
	if c.Farewell != "" {
		return intake.Accept(ctx, []plugins.Bulletin{{Body: []byte(c.Farewell)}}, nil)
	}
	return err
}

func (c *inputConfig) running() plugins.Intake {
	intake := <-c.intake
	c.intake <- intake
	return intake
}

func (c *inputConfig) Command(ctx context.Context, line string) ([]byte, error) {
	switch line {
	case "BAD":
		return []byte("F"), errors.New("the device refused")
	case "LISTEN":
		return nil, plugins.ErrUnsupported
	case "POSITIONS":
		n := 0
		err := c.running().Positions("many/", func(plugins.Position) error { n++; return nil })
		return fmt.Append(nil, n), err
	case "HURRY":
		ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		return nil, c.running().Accept(ctx, []plugins.Bulletin{{Body: []byte("hurried")}}, nil)
	}
	return []byte("echo " + line), nil
}

func (c *inputConfig) Backfill(ctx context.Context, gap plugins.Gap) error {
	var bulletins []plugins.Bulletin
	for at := gap.From; !at.After(gap.To); at = at.Add(gap.Interval) {
		bulletins = append(bulletins, plugins.Bulletin{
			Body: []byte(at.Format(time.TimeOnly)), Kind: gap.Kind, Station: gap.Station, Device: gap.Device,
			Observed: at, Interval: gap.Interval, Backfill: true,
		})
	}
	return c.running().Accept(ctx, bulletins, nil)
}

func (*inputConfig) Close() error { return nil }
