package config

import (
	"strings"
	"time"

	"stationgate/plugins"
)

// Silence is how long an input may give nothing new. At 0 that follows the input's rhythm.
type Silence plugins.Duration

// NeverSilent is the Silence of an input from which nothing is expected, such as a line that only takes commands.
const NeverSilent = Silence(100 * 365 * 24 * time.Hour)

// Std returns it as package time has it.
func (s Silence) Std() time.Duration { return time.Duration(s) }

func (s Silence) String() string {
	if s == NeverSilent {
		return "never"
	}
	return s.Std().String()
}

// UnmarshalText reads a length of time, or "never".
func (s *Silence) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), "never") {
		*s = NeverSilent
		return nil
	}
	return (*plugins.Duration)(s).UnmarshalText(text)
}
