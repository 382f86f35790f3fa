package envelope

import (
	"strings"

	"stationgate/gateway/config"
	"stationgate/plugins"
)

// Relabel gives a bulletin that this gateway sealed the labels that cfg gives now, and releases it. It
// reports whether any label differed. formerID is the gateway's station id at the time, if that has changed.
func Relabel(s *Sealed, cfg *config.Config, formerID string) (changed bool) {
	if cfg.Station.ID == "" || s.Sender == "" || s.Sender != cfg.Station.ID && s.Sender != formerID {
		return false
	}
	set := func(label *string, value string) { changed, *label = changed || *label != value, value }
	if s.Station == s.Sender {
		set(&s.Station, cfg.Station.ID)
	}
	set(&s.Sender, cfg.Station.ID)
	set(&s.Province, cfg.Station.Province)
	set(&s.Receiver, cfg.Envelope.Receiver)
	if !strings.Contains(strings.ToUpper(s.Filename), "-REG") { // that name, and not the config, made it regional
		set(&s.Level, cfg.Station.Level)
	}
	if kind, known := cfg.Kinds[s.Kind]; known {
		set(&s.Type, typeOf(kind, s.Body))
	}
	if s.Release(); s.Kind != plugins.Result {
		s.State = Resend
	}
	return changed
}

func typeOf(kind config.Kind, body []byte) string {
	if kind.BUFRType != "" && isBUFR(body) {
		return kind.BUFRType
	}
	return kind.Type
}
