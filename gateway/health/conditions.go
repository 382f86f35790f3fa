package health

import (
	"fmt"
	"strings"
	"time"

	"stationgate/gateway/config"
	"stationgate/plugins"
)

const (
	unreadAfter = time.Hour // how long a pull sink's bulletins may wait for its program, unless it has a timeout of its own
	lowDays     = 3         // an alarm is raised when there is room for a shorter outage than this
)

// A condition is an alarm that follows from the status, where most alarms are reported by the part
// that fails.
type condition struct {
	Alarm
	holds bool
	due   time.Duration // how soon the mere passing of time can make it hold; not positive if it cannot
}

const acknowledgeAdvice = "; then end this alarm with `stationgate acknowledge`"

// conditions returns every condition, whether it holds or not, other than the inputs' silences, which it is given.
func (h *Health) conditions(s Status, silences []condition) (all []condition) {
	add := func(holds bool, source, id, problem, advice string) *condition {
		all = append(all, condition{Alarm: Alarm{Source: source, ID: id, Problem: problem, Advice: advice, Severity: Warning, Since: s.Now}, holds: holds})
		return &all[len(all)-1]
	}
	sp, before := s.Spool, h.unacknowledged()
	for source, n := range before.Lost {
		if _, receives := h.parts.Config().Inputs[strings.TrimPrefix(source, "input ")].Receiving(); receives {
			add(true, source, "lost", Counted(n, "message")+" lost: the broker deleted them before they were read",
				"have the broker keep them longer, and the stations send them again with `repair = true` or @resend"+acknowledgeAdvice)
			continue
		}
		add(true, source, "lost", Counted(n, "bulletin")+" lost, having come while the spool could take no more",
			"a device with a dialect is asked for them again. Mend what filled the spool"+acknowledgeAdvice)
	}
	add(!plugins.ClockIsSet(s.Now), "clock", "unset", "the PC's clock says "+s.Now.UTC().Format(time.DateOnly),
		"set it, or mend NTP; bulletins keep their own times and their order, and carry aux.clock")
	add(sp.Held > 0, "spool", "held", Counted(sp.Held, "bulletin")+" held",
		"`stationgate list --held` gives the reasons; then `resend --held` sends the sound ones, and `drop --damaged` gives up on the rest")
	add(sp.DaysLeft > 0 && sp.DaysLeft < lowDays && !sp.Full, "spool", "low",
		fmt.Sprintf("there is room for %.1f days of outage (%s)", sp.DaysLeft, plugins.Size(sp.Room)), "free disk space, or raise the quota")
	add(sp.Dropped > before.Dropped, "spool", "dropped",
		Counted(sp.Dropped-before.Dropped, "undelivered bulletin")+` deleted, under when_full = "drop-oldest"`, "restore the link, or free disk space"+acknowledgeAdvice)
	add(sp.Discarded > before.Discarded, "spool", "discarded", Counted(sp.Discarded-before.Discarded, "damaged bulletin")+" deleted, to make room for new ones",
		"`stationgate list --held` shows what is wrong with the rest; mend the device that sends them"+acknowledgeAdvice)

	mount, refusal := h.spool.MissingMount(), h.spool.Refusal()
	add(mount != "", "spool", "unmounted", "the spool's disk is not mounted at "+mount+", so bulletins are kept in the folder beneath",
		"mount it, and both backlogs are sent; if it is gone for good, take it out of /etc/fstab and delete the spool's file awaits-disk")
	add(refusal != nil && !h.Of("spool").Standing("gone"), "spool", "read-only", fmt.Sprint("the spool's folder cannot be written: ", refusal),
		"check the disk, and mount it for writing; intake resumes by itself").Severity = Critical

	damaged := h.spool.Damaged()
	loss := "no loss could be counted, though the end of a file may have gone with its own record"
	if sp.Damaged > 0 {
		loss = "at least " + Counted(sp.Damaged, "undelivered bulletin") + " could not be"
	}
	add(len(damaged) > 0, "spool", "damaged",
		fmt.Sprintf("damaged and set aside: %s; what could be read was salvaged, and %s", strings.Join(damaged[:min(len(damaged), 5)], ", "), loss),
		"check the disk; deleting the files in the spool's damaged folder ends this alarm")

	for i, in := range s.Inputs {
		var stopped []string
		for _, series := range s.Series {
			if series.Input == in.Name && series.Stopped {
				stopped = append(stopped, strings.Join(strings.Fields(series.Station+" "+series.Kind+" "+series.Device), " "))
			}
		}
		// When the whole input has stopped, its own alarm says so.
		whole := silences[i].holds || !in.Up || s.alarmed("input "+in.Name, Critical) || s.alarmed("spool", Critical)
		add(len(stopped) > 0 && !whole, "input "+in.Name, "stopped",
			fmt.Sprintf("%d of its series stopped: %s", len(stopped), strings.Join(stopped[:min(len(stopped), 5)], ", ")),
			"check that sensor, or what writes its files; if it has ended for good, run `stationgate retire`")
	}

	var removed []string
	for _, sink := range s.Sinks {
		if sink.Removed {
			removed = append(removed, fmt.Sprintf("sink %s is no longer in the config, and is still owed %s", sink.Name, Counted(sink.Backlog, "bulletin")))
		}
		all = append(all, h.holdsAll(sink, s.Now))
		// Nothing fails when the program that reads a pull sink stops, so only the backlog shows it.
		if sink.Pulled {
			settings, limit, length := h.parts.Config().Sinks[sink.Name], unreadAfter, "an hour"
			if settings.Timeout != config.DefaultSink().Timeout {
				limit, length = settings.Timeout.Std(), settings.Timeout.String()
			}
			idle := min(s.Now.Sub(sink.Oldest)-settings.Delay.Std(), s.Now.Sub(sink.Last))
			unread := add(sink.Backlog > 0 && idle > limit, "sink "+sink.Name, "unread",
				"bulletins wait, and none has been acknowledged for "+length, "start the program that fetches them")
			if unread.Severity, unread.due = Critical, limit-idle; sink.Backlog == 0 {
				unread.due = max(limit, time.Second)
			}
		}
	}
	add(len(removed) > 0, "spool", "removed", strings.Join(removed, "; "),
		"put it back, hand its backlog on with `stationgate resend --sink OLD --via NEW`, or `stationgate drop --sink OLD`")
	return append(all, s.Network.conditions(s.Now)...)
}

// Counted gives "1 bulletin" or "2 bulletins".
func Counted(n int64, noun string) string { return fmt.Sprintf("%d %s", n, Plural(n, noun)) }

// Plural gives the noun as it is written after n.
func Plural(n int64, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}
