package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stationgate/gateway/period"
	"stationgate/gateway/stored"
)

const timesHelp = `

--from and --to go by the time of observation, and both ends count. Write "2027-01-31",
"2027-01-31 08:00", "202701310800", "08:00" (today), "yesterday" or "3h" (ago). A day given
to --to lasts until its end. Times are UTC, unless they end in a zone such as +08:00, or
--timezone is given.`

// selection is the flags that choose stored bulletins.
type selection struct {
	stored.Selection
	from, to, zone string
}

func (s *selection) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	s.addTimeFlags(cmd)
	flags.StringSliceVar(&s.Kinds, "kind", nil, "of these `kinds`; wildcards work")
	flags.StringVar(&s.Sink, "sink", "", "for the sink of this `name`")
	flags.BoolVar(&s.Held, "held", false, "held, and not forwarded")
	flags.BoolVar(&s.Damaged, "damaged", false, "held for a fault of their own, such as a wrong checksum")
	flags.BoolVar(&s.Owed, "owed", false, "not yet delivered")
}

func (s *selection) addTimeFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.from, "from", "", "observed at or after this `time`")
	flags.StringVar(&s.to, "to", "", "observed at or before this `time`")
	flags.StringVar(&s.zone, "timezone", "UTC", "the `zone` of --from and --to: local, Asia/Shanghai or +08:00")
	flags.SortFlags = false
	cmd.Long += timesHelp
}

// resolve checks the flags, and reads the times.
func (s *selection) resolve(cmd *cobra.Command) error {
	// An unset variable in a script must not widen the choice to everything.
	if cmd.Flag("sink").Changed && s.Sink == "" {
		return errors.New("--sink is empty")
	} else if cmd.Flag("kind").Changed && len(s.Kinds) == 0 {
		return errors.New("--kind is empty")
	}
	s.Held = s.Held || s.Damaged
	return s.resolveTimes(cmd)
}

// resolveTimes reads the times, and says how it understood them.
func (s *selection) resolveTimes(cmd *cobra.Command) error {
	zone, err := period.Zone(s.zone)
	if err != nil {
		return fmt.Errorf("--%w", err)
	}
	now := time.Now()
	for _, flag := range []*pflag.Flag{cmd.Flag("from"), cmd.Flag("to")} {
		if !flag.Changed {
			continue
		}
		p, err := period.Parse(flag.Value.String(), now, zone)
		if err != nil {
			return fmt.Errorf("--%s: %w", flag.Name, err)
		}
		t, note := p.First, ""
		if flag.Name == "from" {
			s.From = t
		} else {
			t, s.To = p.Last, p.Last
		}
		if _, offset := t.Zone(); offset != 0 {
			note = t.Format(", which is 2006-01-02 15:04:05 -07:00")
		}
		if p.AssumedZone && !cmd.Flag("timezone").Changed {
			note += " (UTC was assumed; --timezone changes that)"
		}
		say(cmd, "--%-4s %s UTC%s", flag.Name, t.UTC().Format(time.DateTime), note)
	}
	if !s.To.IsZero() && s.From.After(s.To) {
		return errors.New("--from is later than --to")
	}
	return nil
}

// require refuses to act on everything for want of a flag.
func (s *selection) require(cmd *cobra.Command) error {
	if s.from == "" && s.to == "" && len(s.Kinds) == 0 && s.Sink == "" && !s.Held && !s.Damaged && !s.Owed {
		return fmt.Errorf("say what to %s, with --from, --to, --kind, --sink, --held, --damaged or --owed", cmd.Name())
	}
	return s.resolve(cmd)
}
