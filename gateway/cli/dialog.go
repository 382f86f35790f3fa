package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/term"

	"stationgate/gateway/config"
	"stationgate/plugins"
)

// A dialog asks for what the flags have left open, and checks each answer as it is given.
type dialog struct {
	*outline
	prompt prompt
	ports  []string // as they were last listed
	ended  bool     // there are no more answers
}

func (d *dialog) run() error {
	station := d.sections[0]
	for _, q := range station.Questions {
		if q.Ask != "" && station.draft.Get(q.Key) == nil {
			d.ask(station, q)
		}
	}
	d.mend(d.sections...)
	if !slices.ContainsFunc(d.sections, (*section).isInput) {
		d.askSections("input.", "Where do bulletins come from? A number or a name (Enter for only `submit`):", "Any other input? (Enter for no):")
	}
	for !d.ended && !slices.ContainsFunc(d.sections, (*section).isSink) {
		d.askSections("sink.", "Where are bulletins to go? A number or a name:", "Anywhere else? (Enter for no):")
		d.mend(d.sections...) // A sink's folder may clash with an input's.
	}
	if d.ended {
		return errors.New("the answers ended early, so nothing was written")
	}
	return nil
}

func (d *dialog) read(question string, hidden bool) string {
	if d.ended {
		return ""
	}
	fmt.Fprint(d.cmd.ErrOrStderr(), question, " ")
	if hidden {
		typed, err := term.ReadPassword(int(os.Stdin.Fd())) //nolint:gosec // a descriptor fits
		d.ended = err != nil
		say(d.cmd, "")
		return string(typed)
	}
	if d.ended = !d.prompt.answers.Scan(); d.ended {
		say(d.cmd, "")
	}
	return strings.TrimSpace(d.prompt.answers.Text())
}

func (d *dialog) agrees(question string, usually bool) bool {
	for {
		switch strings.ToLower(d.read(question+map[bool]string{true: " (Y/n)", false: " (y/N)"}[usually], false)) {
		case "":
			return usually && !d.ended
		case "y", "yes":
			return true
		case "n", "no":
			return false
		}
	}
}

// askSections has the person choose inputs or sinks from a list, and fills each in. There must be a sink.
func (d *dialog) askSections(prefix, first, further string) {
	for !d.ended {
		var open []config.Offer
		var names []string
		question := first
		for _, offer := range d.offers {
			switch {
			case !strings.HasPrefix(offer.Section, prefix):
			case slices.ContainsFunc(d.sections, func(s *section) bool { return s.Section == offer.Section }):
				question = further
			default:
				open, names = append(open, offer), append(names, offer.Type)
				say(d.cmd, "  %d  %-7s %s", len(open), offer.Type, offer.Title)
			}
		}
		answer := strings.ToLower(byNumber(d.read(question, false), names))
		switch i := slices.Index(names, answer); {
		case i >= 0:
			d.fill(open[i])
		case answer == "" && (prefix == "input." || question == further):
			return
		case !d.ended:
			say(d.cmd, "%q is not in the list; %s", answer, config.Suggest(answer, names))
		}
	}
}

func (d *dialog) listPorts() {
	d.ports = builtIn(d.cmd).Ports()
	say(d.cmd, "Found %s.", counted(len(d.ports), "serial port"))
	for i, port := range d.ports {
		say(d.cmd, "  %d  %s", i+1, port)
	}
}

// byNumber returns the entry of a list whose number, from 1, is the answer, or else the answer.
func byNumber(answer string, list []string) string {
	if n, err := strconv.Atoi(answer); err == nil && n >= 1 && n <= len(list) {
		return list[n-1]
	}
	return answer
}

// fill asks an offer's questions. No answer to the first leaves the section out.
func (d *dialog) fill(offer config.Offer) {
	s, first := d.choose(offer), offer.Questions[0]
	if offer.OnPort {
		d.listPorts()
	}
	for first.Shape != config.Switch {
		if d.ask(s, first); s.draft.Get(first.Key) == nil {
			d.drop(s)
			return
		}
		if d.suitsMachine(s, first.Key) || d.agrees("Keep it all the same?", false) {
			break
		}
	}
	if offer.OnPort && d.agrees("Probe it? That listens, and then sends requests that only read.", true) {
		if err := d.probe(s); err != nil {
			say(d.cmd, "%v", err)
		}
	}
	for _, q := range offer.Questions[1:] {
		if !s.probed && q.Ask != "" && s.draft.Get(q.Key) == nil && (q.When == nil || q.When(s.draft)) {
			d.ask(s, q)
		}
	}
	d.mend(s)
}

// suitsMachine reports whether the port or the folder that a setting names is there. It tries no device and no server.
func (d *dialog) suitsMachine(s *section, key string) bool {
	cfg, _ := d.parse()
	role, name, _ := strings.Cut(s.Section, ".")
	var plugin any = cfg.Sinks[name].Plugin
	if s.isInput() {
		plugin = cfg.Inputs[name].Plugin
	}
	env := plugins.Env{Name: name, Station: cfg.Station, Log: slog.New(slog.DiscardHandler), Monitor: noMonitor{}}
	notes, err := checkPlugin(d.cmd.Context(), plugin, env, false)
	if s.OnPort && len(notes) > 0 {
		say(d.cmd, "%s", strings.Join(notes, "\n"))
	}
	return !d.complain(s, key, cfg.Locate(err, role, name))
}

// complain prints the problems of one setting, and reports whether there are any.
func (d *dialog) complain(s *section, key string, problems config.Problems) (some bool) {
	for _, p := range problems {
		if blamed, ok := s.blamed(p); ok && blamed == key {
			say(d.cmd, "  %s", p.Text)
			some = true
		}
	}
	return some
}

// ask repeats a question until its answer is right. An input or a sink may be left without its first.
func (d *dialog) ask(s *section, q config.Question) {
	for !d.ended {
		answer := d.read(q.Ask, q.Shape == config.Password)
		isFirst := q.Key == s.Questions[0].Key && s.Type != ""
		if isFirst && s.OnPort {
			answer = byNumber(answer, d.ports)
		}
		if q.Choices != nil {
			if answer = strings.ToLower(answer); answer != "" && !slices.Contains(q.Choices, answer) {
				say(d.cmd, "  %q is not known; %s", answer, config.Suggest(answer, q.Choices))
				continue
			}
		}
		// What is wrong with a choice depends on later answers.
		if s.draft.Set(q.Key, valueOf(q, answer)); d.ended || isFirst && answer == "" || q.Choices != nil {
			return
		}
		// A setting that is left out may be made up for by a later one, as a key is by a password.
		if _, problems := d.parse(); answer == "" && s.Type != "" || !d.complain(s, q.Key, problems) {
			return
		}
	}
}

// mend asks again for each setting of these sections that is wrong or missing, and keeps the other answers.
func (d *dialog) mend(sections ...*section) {
	for _, s := range slices.Clone(sections) {
		for !d.ended && slices.Contains(d.sections, s) {
			_, problems := d.parse()
			i := slices.IndexFunc(problems, func(p config.Problem) bool { _, ok := s.blamed(p); return ok })
			if i < 0 {
				break
			}
			key, _ := s.blamed(problems[i])
			say(d.cmd, "%s: %s", problems[i].Key, problems[i].Text)
			q := s.question(key)
			if d.ask(s, q); s.Type != "" && s.draft.Get(key) == nil && (key == s.Questions[0].Key || d.givesUp(s, key)) {
				d.drop(s)
			}
		}
	}
}

// givesUp offers to leave out a section that still lacks a setting which the person could not give.
func (d *dialog) givesUp(s *section, key string) bool {
	_, problems := d.parse()
	return d.complain(s, key, problems) && d.agrees("Leave ["+s.Section+"] out?", false)
}

// question returns the question for any setting, whether or not the offer has one.
func (s *section) question(key string) (q config.Question) {
	if i := slices.IndexFunc(s.Questions, func(q config.Question) bool { return q.Key == key }); i >= 0 {
		q = s.Questions[i]
	}
	if q.Key = key; q.Ask == "" {
		q.Ask = key + ":"
	}
	return q
}
