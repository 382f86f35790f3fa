package line

import "fmt"

// sampleSize is how many bytes of a sample a message shows.
const sampleSize = 60

// Sample quotes bytes from a line for a message. If there are many, it shows their start and says so.
func Sample[T string | []byte](heard T) string {
	if len(heard) <= sampleSize {
		return fmt.Sprintf("%+q", heard)
	}
	return fmt.Sprintf("%+q... (%d bytes)", heard[:sampleSize], len(heard))
}

// BusyNote is what a live check says of a port that gives ErrBusy.
func (o *Options) BusyNote() string {
	return o.Device + " is in use, so it was not tried; that is as it should be if the gateway is running"
}
