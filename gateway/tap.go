package gateway

import "stationgate/plugins"

// tap returns the tap of an input, or nil if none of that name runs.
func (p *parts) tap(input string) *plugins.Tap {
	if in := p.inputs.get(input); in != nil {
		return in.Tap
	}
	return nil
}
