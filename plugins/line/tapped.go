package line

import "stationgate/plugins"

// observe adds to a port what env asks for: the alarm about other programs, and the tap.
func (o *Options) observe(port Port, env plugins.Env) Port {
	if wire, ok := port.(Wire); ok {
		return Wire{o.observe(wire.Port, env)}
	}
	if env.Monitor != nil {
		port = o.guard(port, env)
	}
	if env.Tap != nil {
		port = tapped{port, env.Tap}
	}
	return port
}

// tapped is a port that shows its bytes to a tap.
type tapped struct {
	Port
	tap *plugins.Tap
}

func (t tapped) Read(p []byte) (int, error) {
	n, err := t.Port.Read(p)
	t.tap.Bytes(plugins.EventRead, p[:max(n, 0)])
	return n, err
}

// Write shows the bytes first, so that the answer cannot appear before them.
func (t tapped) Write(p []byte) (int, error) {
	t.tap.Bytes(plugins.EventWritten, p)
	return t.Port.Write(p)
}

// StopOthers is the advice for a port that another program has open too.
const StopOthers = "stop that program; for a login prompt, `sudo systemctl mask --now serial-getty@ttyS0`, with the port's name"
