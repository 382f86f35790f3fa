package envelope

import "stationgate/plugins"

// ReceivedTicket returns the Ticket that a received bulletin came with, or "" if it had none.
func (l *Labels) ReceivedTicket() string {
	for _, entry := range l.Aux {
		if entry.Name == verbatim+plugins.Ticket.String() {
			return entry.Value
		}
	}
	return ""
}
