package admin

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"

	"stationgate/gateway/config"
	"stationgate/plugins"
)

func TestMonitorWaitsForAnInputThatIsAboutToStart(t *testing.T) {
	cfg, tap := config.Default(), &plugins.Tap{}
	cfg.Inputs["aws"] = config.Input{}
	var looks atomic.Int32
	client := Local(t.Context(), &Server{
		Log: slog.New(slog.DiscardHandler), Config: func() *config.Config { return cfg },
		Tap: func(string) *plugins.Tap {
			if looks.Add(1) < 3 {
				return nil
			}
			return tap
		},
	})
	defer client.Close()
	watching := errors.New("watching")
	if err := client.Monitor(t.Context(), "aws", func(plugins.Event) error { return watching }); !errors.Is(err, watching) {
		t.Error(err)
	}
}
