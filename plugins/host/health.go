package host

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
)

// probeEvery is how often a plugin is asked whether it lives, and how long it has to answer.
var probeEvery = 30 * time.Second

// probe notices a plugin that dies or freezes while nothing is asked of it.
func (h *instance) probe() {
	health := grpc_health_v1.NewHealthClient(h.conn)
	for {
		select {
		case <-h.ctx.Done():
			return
		case <-h.process.exited:
			_ = h.fail(h.process.exitError())
			return
		case <-time.After(probeEvery):
		}
		// Any answer will do, even UNIMPLEMENTED.
		frozen := time.AfterFunc(probeEvery, func() {
			_ = h.fail(fmt.Errorf("the plugin is frozen: it did not answer a health check within %v", probeEvery))
		})
		_, _ = health.Check(h.ctx, &grpc_health_v1.HealthCheckRequest{Service: "plugin"})
		frozen.Stop()
	}
}

// restateTime is how long a new run of a plugin has to raise again the alarms of the one before it.
const restateTime = 10 * time.Second

// endEarlierAlarms ends the alarms that are not raised again in time. A new process knows nothing of
// them, so they would otherwise stand for ever.
func (h *instance) endEarlierAlarms() {
	q := h.output.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	if h.earlier = maps.Clone(q.alarms); len(h.earlier) == 0 {
		return
	}
	h.running.Go(func() {
		if !plugins.Sleep(h.ctx, restateTime) {
			return
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		for id := range h.earlier {
			delete(q.alarms, id)
			h.env.Clear(id)
		}
	})
}

// watch passes the plugin's reports on to the monitor.
func (h *instance) watch() {
	reports, err := h.rpc.Watch(h.ctx, &protocol.Empty{}, grpc.MaxCallRecvMsgSize(1<<20))
	if err != nil {
		return // the stream that does the work fails too, and says why
	}
	for pace := rate.NewLimiter(protocol.ReportsPerSecond, 100); pace.Wait(h.ctx) == nil; {
		report, err := reports.Recv()
		if err != nil {
			return
		}
		h.report(report)
		if failure := report.GetFailure(); failure != "" {
			_ = h.fail(protocol.DecodeRefusal(report.GetRefusal(), errors.New(h.output.clean(failure))))
		}
	}
}

func (h *instance) report(report *protocol.Report) {
	q := h.output.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, alarm := range report.GetAlarms() {
		// The prefix keeps a plugin from clearing the gateway's own alarms.
		id := "plugin:" + h.output.clean(alarm.GetId())
		if delete(h.earlier, id); alarm.GetProblem() == "" {
			delete(q.alarms, id)
			h.env.Clear(id)
		} else if admit(q.alarms, id) {
			raise := h.env.Alarm
			if alarm.GetCritical() {
				raise = h.env.Critical
			}
			raise(id, h.output.clean(alarm.GetProblem()), h.output.clean(alarm.GetAdvice()))
		}
	}
	for name, n := range report.GetCounts() {
		if n > 0 && plugins.IsName(name) && admit(q.counters, name) {
			h.env.Count(name, int(min(n, 1<<31-1)))
		}
	}
}

// admit adds a name to a set, unless that is full.
func admit(names map[string]bool, name string) bool {
	if len(names) < maxNames {
		names[name] = true
	}
	return names[name]
}
