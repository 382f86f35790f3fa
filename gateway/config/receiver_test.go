package config

import (
	"strings"
	"testing"
)

func TestAnUnknownInputTypeDoesNotAlsoAskForAStation(t *testing.T) {
	const text = "[sink.up]\ntype = 'broker'\n[input.stations]\ntype = 'amqpp'\n"
	for config, needsStation := range map[string]bool{text: false, text + "[input.aws]\ntype = 'port'\ndevice = 'tty'\n": true} {
		if _, err := parse(config); err == nil || !strings.Contains(err.Error(), "amqpp") || strings.Contains(err.Error(), "station.") != needsStation {
			t.Errorf("%s\ngave %v", config, err)
		}
	}
}
