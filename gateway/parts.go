package gateway

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"

	"stationgate/gateway/config"
	"stationgate/gateway/delivery"
	"stationgate/gateway/health"
	"stationgate/gateway/ingest"
	"stationgate/plugins"
)

// parts is what a reload changes: the config, and the inputs and sinks that run.
type parts struct {
	writer  *ingest.Writer
	inputs  named[ingest.Input]
	senders named[delivery.Sender]
}

// named is a map by name that any goroutine may use. It is replaced as a whole, and never changed.
type named[T any] struct{ current atomic.Value }

func (n *named[T]) byName() map[string]*T {
	byName, _ := n.current.Load().(map[string]*T) // It is nil until the gateway runs.
	return byName
}

func (n *named[T]) get(name string) *T { return n.byName()[name] }

func (n *named[T]) replace(byName map[string]*T) { n.current.Store(byName) }

// all returns the values in the order of their names.
func (n *named[T]) all() (sorted []*T) {
	byName := n.byName()
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		sorted = append(sorted, byName[name])
	}
	return sorted
}

func (p *parts) Config() *config.Config { return p.writer.Routes().Config }

func (p *parts) HasRoomAgain() bool { return p.writer.HasRoomAgain() }

func (p *parts) Inputs() []health.InputStatus {
	list := []health.InputStatus{}
	for _, in := range p.inputs.all() {
		list = append(list, in.Status())
	}
	return list
}

func (p *parts) Sinks() (list []health.SinkStatus) {
	for _, s := range p.senders.all() {
		list = append(list, s.Status())
	}
	return list
}

// Commander implements commands.Host.
func (p *parts) Commander(name string) (plugins.Commander, error) {
	var source plugins.Input
	if in := p.inputs.get(name); in != nil {
		source = in.Source()
	}
	if source == nil {
		return nil, fmt.Errorf("input %s is down", name)
	}
	commander, ok := source.(plugins.Commander)
	if !ok {
		return nil, fmt.Errorf("input %s takes no commands: %w", name, plugins.ErrUnsupported)
	}
	return commander, nil
}

// pulled returns the handler of a pull sink, or nil while that is not open.
func (p *parts) pulled(sink string) http.Handler {
	if s := p.senders.get(sink); s != nil {
		return s.Handler()
	}
	return nil
}

func (p *parts) recall(sink string) {
	if s := p.senders.get(sink); s != nil {
		s.Recall()
	}
}

// tap returns the tap of an input, or nil if none of that name runs.
func (p *parts) tap(input string) *plugins.Tap {
	if in := p.inputs.get(input); in != nil {
		return in.Tap
	}
	return nil
}
