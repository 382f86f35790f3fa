package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stationgate/gateway/config"
)

// An outline is the config that init is drawing up.
type outline struct {
	cmd      *cobra.Command
	path     string
	offers   []config.Offer
	sections []*section
	used     map[string]bool // the flags that a section has taken
}

// A section is an offer that was chosen, with its answers so far.
type section struct {
	config.Offer
	draft  *config.Draft
	probed bool
}

func (s *section) isInput() bool { return strings.HasPrefix(s.Section, "input.") }
func (s *section) isSink() bool  { return strings.HasPrefix(s.Section, "sink.") }

// ownOffers returns the sections that every config has.
func ownOffers() []config.Offer {
	return []config.Offer{{
		Section: "station",
		Questions: []config.Question{
			{Key: "id", Flag: "station", Help: "the station's `number` (IIIII), such as 57494", Ask: "Station number (IIIII), such as 57494:"},
			{Key: "province", Flag: "province", Help: "the province's four `letters` (CCCC), such as BCWH", Ask: "Province (CCCC), such as BCWH:"},
			{Key: "level", Flag: "level", Help: "N for a national station, which is the default, or P for a regional one"},
		},
		Finish: func(d *config.Draft, _ string) { d.Default("level", config.Default().Station.Level) },
	}, {
		Section: "spool",
		Questions: []config.Question{
			{Key: "dir", Flag: "spool", Help: "the `folder` in which bulletins wait; by default " + string(config.Default().Spool.Dir), Shape: config.Place},
		},
		Finish: func(d *config.Draft, _ string) { d.Default("dir", string(config.Default().Spool.Dir)) },
	}}
}

func addOfferFlags(f *pflag.FlagSet, offers []config.Offer) {
	for _, offer := range offers {
		for _, q := range offer.Questions {
			switch {
			case q.Flag == "" || f.Lookup(q.Flag) != nil:
			case q.Shape == config.List:
				f.StringSlice(q.Flag, nil, q.Help)
			case q.Shape == config.Repeated:
				f.StringArray(q.Flag, nil, q.Help)
			case q.Shape == config.Switch:
				f.Bool(q.Flag, false, q.Help)
			default:
				f.String(q.Flag, "", q.Help)
			}
		}
	}
}

// flagValue returns what a question's flag says, or nil.
func (o *outline) flagValue(q config.Question) any {
	flag := o.cmd.Flags().Lookup(q.Flag)
	if flag == nil || !flag.Changed || q.Shape == config.Switch && flag.Value.String() == "false" {
		return nil
	}
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		if len(list.GetSlice()) == 0 {
			return nil
		}
		return list.GetSlice()
	}
	return valueOf(q, flag.Value.String())
}

// valueOf turns typed text into a setting's value, or nil. What does not fit its shape stays text, for the check to refuse.
func valueOf(q config.Question, text string) any {
	switch n, _ := strconv.Atoi(text); {
	case text == "":
		return nil
	case q.Shape == config.Number && n != 0:
		return n
	case q.Shape == config.Place:
		return absolute(text)
	case q.Shape == config.List, q.Shape == config.Repeated:
		return strings.Fields(text)
	case q.Shape == config.Escaped:
		if plain, err := strconv.Unquote(`"` + text + `"`); err == nil {
			return plain
		}
	}
	return text
}

// absolute makes a typed path count from the working folder, since one in a config counts from the config.
func absolute(place string) string {
	if full, err := filepath.Abs(place); err == nil && !strings.Contains(place, ":") {
		return full
	}
	return place
}

// choose adds a section with what the flags say of it. The sinks share their flags, but one of the inputs' goes to the first alone.
func (o *outline) choose(offer config.Offer) *section {
	s := &section{Offer: offer, draft: &config.Draft{Name: offer.Section, Settings: []any{"type", offer.Type}}}
	for _, q := range offer.Questions {
		switch value := o.flagValue(q); {
		case value == nil:
		case s.isInput() && o.used[q.Flag]:
			say(o.cmd, "--%s is taken for the first input, and not for [%s].", q.Flag, s.Section)
		case q.Shape == config.Switch:
			o.used[q.Flag] = true
		default:
			o.used[q.Flag] = true
			s.draft.Set(q.Key, value)
		}
	}
	o.sections = append(o.sections, s)
	return s
}

// drop takes a section out again, and gives back its flags.
func (o *outline) drop(s *section) {
	o.sections = slices.DeleteFunc(o.sections, func(other *section) bool { return other == s })
	for _, q := range s.Questions {
		o.used[q.Flag] = slices.ContainsFunc(o.sections, func(other *section) bool { return other.takes(q.Flag) })
	}
}

func (s *section) takes(flag string) bool {
	return slices.ContainsFunc(s.Questions, func(q config.Question) bool { return q.Flag == flag })
}

// probe replaces a section's answers with what its device turns out to need. A flag outweighs the finding,
// except those that steer the probe.
func (o *outline) probe(s *section) error {
	request := config.ProbeRequest{Device: fmt.Sprint(s.draft.Get("device"))}
	request.Addresses, _ = s.draft.Get("devices").([]string)
	if baud := s.draft.Get("baud"); baud != nil {
		var ok bool
		if request.Baud, ok = baud.(int); !ok {
			return fmt.Errorf("--baud: %q is not a speed", baud)
		}
	}
	for _, q := range s.Questions {
		if strings.Contains(q.Key, ".") && s.draft.Get(q.Key) != nil { // The probe writes a section's tables as a whole.
			return fmt.Errorf("--%s cannot be combined with a probe", q.Flag)
		}
	}
	found, err := runProbe(o.cmd, request)
	if err != nil {
		return err
	}
	for _, q := range s.Questions {
		if value := s.draft.Get(q.Key); value != nil && q.Key != "devices" {
			found.Set(q.Key, value)
		}
	}
	say(o.cmd, "%s", strings.Join(found.Comments, "\n"))
	if len(request.Addresses) > 0 {
		say(o.cmd, "Of the addresses that were given, only those that answered are written.")
	}
	found.Name, s.draft, s.probed = s.Section, found, true
	return nil
}

// unusedFlags says of each flag that no section has taken what it needs.
func (o *outline) unusedFlags() (unused []string) {
	needs := map[string][]string{}
	for _, offer := range o.offers {
		for _, q := range offer.Questions {
			if o.flagValue(q) != nil && !o.used[q.Flag] {
				needs[q.Flag] = append(needs[q.Flag], "--"+offer.Questions[0].Flag)
			}
		}
	}
	o.cmd.Flags().Visit(func(f *pflag.Flag) {
		if needs[f.Name] != nil {
			unused = append(unused, fmt.Sprintf("--%s has no use without %s", f.Name, strings.Join(needs[f.Name], " or ")))
		}
	})
	return unused
}

func (o *outline) text() []byte {
	text := "# After a change: stationgate check, then stationgate reload.\n# Every setting is described in docs/configuration.md.\n"
	station, _ := o.sections[0].draft.Get("id").(string)
	for _, s := range o.sections {
		// The defaults go into a copy, since an answer may yet change.
		d := &config.Draft{Name: s.Section, Settings: slices.Clone(s.draft.Settings), Comments: slices.Clone(s.draft.Comments)}
		if s.Finish != nil && !s.probed {
			s.Finish(d, station)
		}
		text += d.String()
	}
	return []byte(text)
}

func (o *outline) parse() (*config.Config, config.Problems) {
	return config.ParseAnyway(o.path, o.text(), builtIn(o.cmd))
}

// blamed returns the key of the section's setting that a problem is about, if it is about this section.
func (s *section) blamed(p config.Problem) (key string, ok bool) {
	rest, ok := strings.CutPrefix(p.Key, s.Section+".")
	isAsked := slices.ContainsFunc(s.Questions, func(q config.Question) bool { return q.Key == rest })
	if end := strings.IndexAny(rest, ".["); end >= 0 && !isAsked {
		rest = rest[:end]
	}
	return rest, ok
}
