package commands

import (
	"testing"
	"time"

	"stationgate/gateway/config"
)

func TestACommandReachesOnlyTheDeviceOfItsStation(t *testing.T) {
	const host, second, misSet = "57494", "57495", "00000"
	for name, c := range map[string]struct {
		aws, mast      []string // whose observations each input has given
		station, named string
		line, input    string // the input is empty if the command is refused
	}{
		"the second station's own device":       {[]string{host}, []string{second}, second, "", "QZ", "mast"},
		"the host's own device":                 {[]string{host}, []string{second}, host, "", "QZ", "aws"},
		"the host's device with a wrong id":     {[]string{misSet}, []string{second}, host, "", "QZ", "aws"},
		"a line that both share":                {[]string{host, second}, []string{host}, second, "", "QZ", "aws"},
		"a change on a line that both share":    {[]string{host, second}, []string{host}, second, "", setClock, ""},
		"a second station without a device":     {[]string{host}, nil, second, "", "QZ", ""},
		"a device that has given nothing yet":   {[]string{host}, nil, second, "mast", "QZ", "mast"},
		"the host's device, named":              {[]string{host}, []string{second}, second, "aws", setClock, ""},
		"the second station's device, named":    {[]string{host}, []string{second}, host, "mast", "QZ", ""},
		"any device, if no station is intended": {[]string{host}, []string{second}, "", "mast", "QZ", "mast"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(s *station) {
				s.cfg.Inputs["mast"] = config.Input{Plugin: dialect{name: "plain"}}
				s.gives = map[string][]string{"aws": c.aws, "mast": c.mast}
				if s.take(command("a", c.line, "IIIII", c.station, "Receiver", c.named)); c.input == "" {
					s.want(Refused)
					return
				}
				if s.want(Done, c.line); s.x.Recent(1)[0].Input != c.input {
					t.Errorf("it went to %+v", s.x.Recent(1))
				}
			})
		})
	}
}

func TestBackfillSaysWhatADeviceWithHolesGave(t *testing.T) {
	inBubble(t, func(s *station) {
		s.missing, s.backfilled = 10, 2
		s.take(command("a", "@backfill 2027-01-01 2027-01-01"))
		time.Sleep(backfillIdle / 2)
		s.set(func() { s.backfilled += 7 })
		time.Sleep(backfillIdle + time.Second)
		const want = "slots to be fetched: 10; found: 7; here already: 52; it goes on asking for the rest"
		if e := s.x.Recent(1)[0]; e.State != Done || e.Reply != want {
			t.Errorf("got %+v", e)
		}
	})
}
