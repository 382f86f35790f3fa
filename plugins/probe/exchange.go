package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"stationgate/plugins"
)

const (
	// replyTime is how long a device may take to begin an answer, as in an input's default settings.
	replyTime = 2 * time.Second
	// burstGap is the pause that ends an answer. USB adapters and device servers pass bytes on in bursts.
	burstGap = 250 * time.Millisecond
	// longestAnswer bounds the bytes that one exchange collects, and the time that they may take.
	longestAnswer, longestAnswerTime = 16 << 10, 15 * time.Second
	// warningTime lets a person stop the probe after it has said that it will write.
	warningTime = time.Second
)

// ask writes a line, and returns the answer.
func (s *search) ask(request string, wait time.Duration) []byte {
	return s.exchange([]byte(request+"\r\n"), wait)
}

// exchange writes a request, which may be empty, and returns the answer that begins within wait.
func (s *search) exchange(request []byte, wait time.Duration) []byte {
	if len(request) > 0 {
		s.write(request)
	}
	return s.receive(request, s.options.Transmission(len(request))+wait, longestAnswerTime)
}

// warn says, once, what will be written.
func (s *search) warn() {
	if !s.hasWritten && s.err == nil {
		s.hasWritten = true
		s.Say("About to write to " + s.Device + ". Only requests that read are sent: READDATA, DMGD, DMRD and STAT (CMA), " +
			"? and R0 (WXT), and functions 3 and 4 (Modbus).")
		plugins.Sleep(s.ctx, warningTime)
	}
}

// write is the only way to the line.
func (s *search) write(request []byte) {
	if s.warn(); s.stopped() {
		return
	}
	err := s.port.SetWriteDeadline(time.Now().Add(replyTime + s.options.Transmission(len(request))))
	if err == nil {
		_, err = s.port.Write(request)
	}
	if err != nil {
		s.err = fmt.Errorf("writing to %s: %w", s.Device, err)
	}
}

func (s *search) stopped() bool {
	if s.err == nil {
		s.err = context.Cause(s.ctx)
	}
	return s.err != nil
}

// receive waits for bytes, and collects them until they pause or have flowed for most. It leaves out
// the echo of a request, which some two-wire adapters give.
func (s *search) receive(echo []byte, wait, most time.Duration) (heard []byte) {
	var end time.Time
	buffer := make([]byte, 1024)
	for deadline := time.Now().Add(wait); !s.stopped() && len(heard) < longestAnswer; {
		// Each read is short, so that the end of ctx is noticed. It is never of no length, so that it finds
		// bytes that came while this process was held up.
		left := time.Until(deadline)
		_ = s.port.SetReadDeadline(time.Now().Add(min(max(left, 5*time.Millisecond), burstGap))) // the read fails too
		n, err := s.port.Read(buffer)
		if heard = append(heard, buffer[:n]...); len(echo) > 0 && bytes.HasPrefix(heard, echo) {
			heard, echo = heard[len(echo):], nil
		}
		switch now := time.Now(); {
		case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
			s.err = s.options.Broken(err)
		case n == 0 && left <= 0, !end.IsZero() && now.After(end):
			return heard
		case n > 0 && !bytes.HasPrefix(echo, heard):
			if deadline = now.Add(burstGap); end.IsZero() {
				end = now.Add(most)
			}
		}
	}
	return heard
}

// drain returns the answers that are still on their way, so that none is taken for the next one.
func (s *search) drain(wait time.Duration) (heard []byte) {
	for start := time.Now(); time.Since(start) < 3*longestAnswerTime && len(heard) < longestAnswer; {
		more := s.receive(nil, wait, time.Second)
		if len(more) == 0 {
			break
		}
		heard = append(heard, more...)
	}
	return heard
}
