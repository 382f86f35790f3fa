package modbus

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/goburrow/modbus"
)

const (
	exceptionBit = 0x80
	tcpHeader    = 6 // the transaction, the protocol and the length
	crcSize      = 2
)

// A client reads registers through a link.
type client struct {
	*link
	// These only encode and check frames. Their own ways of connecting are never used.
	rtu modbus.RTUClientHandler
	tcp modbus.TCPClientHandler
}

// transporter makes a function the library's means of sending a request.
type transporter func(request []byte) (answer []byte, err error)

func (t transporter) Send(request []byte) ([]byte, error) { return t(request) }

// read returns a block's registers. A unit that has been answering is asked a second time if it does not.
func (c *client) read(ctx context.Context, u *unit, b *block) (data []byte, err error) {
	var packager modbus.Packager = &c.tcp
	if c.rtu.SlaveId, c.tcp.SlaveId = u.id, u.id; c.config.isRTU() {
		packager = &c.rtu
	}
	library := modbus.NewClient2(packager, transporter(func(request []byte) ([]byte, error) { return c.exchange(ctx, u, request, 2*(b.end-b.first)) }))
	read := library.ReadInputRegisters
	if b.holding {
		read = library.ReadHoldingRegisters
	}
	data, err = read(uint16(b.first), uint16(b.end-b.first))
	if _, broken := errors.AsType[brokenError](err); err != nil && !broken && !isRefusal(err) && (u.failures == 0 || errors.Is(err, errHungUp)) {
		data, err = read(uint16(b.first), uint16(b.end-b.first))
	}
	if exception, ok := errors.AsType[*modbus.ModbusError](err); ok {
		exception.FunctionCode &^= exceptionBit // so that its text names the function that was asked for
	}
	return data, err
}

// isRefusal reports whether the unit itself answered with an exception, and is not just busy.
func isRefusal(err error) bool {
	exception, ok := errors.AsType[*modbus.ModbusError](err)
	return ok && !slices.Contains([]byte{
		modbus.ExceptionCodeAcknowledge, modbus.ExceptionCodeServerDeviceBusy,
		modbus.ExceptionCodeGatewayPathUnavailable, modbus.ExceptionCodeGatewayTargetDeviceFailedToRespond,
	}, exception.ExceptionCode)
}

// exchange returns the answer to a request for size bytes of registers.
//
// An RTU answer does not say which request it is for. While a unit may still owe one, its next answer only shows
// that it is alive. It is then left to fall silent, and asked again.
func (c *client) exchange(ctx context.Context, u *unit, request []byte, size int) ([]byte, error) {
	if !c.config.isRTU() {
		return c.ask(ctx, request, c.config.replyTimeout(), func(heard []byte) []byte { return findTCP(heard, request, size) })
	}
	timeout := c.config.replyTimeout() + c.config.Transmission(len(request)+3+size+crcSize)
	find := func(heard []byte) []byte { return c.findRTU(heard, request, size) }
	if u.mayOwe {
		answer, err := c.ask(ctx, request, timeout, find)
		for end := time.Now().Add(c.config.Poll.Std()); answer != nil; {
			if time.Now().After(end) {
				return nil, errors.New("it answers without being asked")
			}
			c.env.Tap.Note("not used, since it may be a late answer to an earlier request")
			answer, _, err = c.listen(ctx, time.Now().Add(2*timeout), nil, find)
		}
		if err != nil {
			return nil, err
		}
	}
	answer, err := c.ask(ctx, request, timeout, find)
	u.mayOwe = err != nil
	return answer, err
}

// answerLength returns the length of the answer that starts p, from its unit through its data. It returns 0
// unless that is from the unit asked, with size bytes of data or an exception.
func answerLength(p, request []byte, size int) int {
	switch {
	case len(p) < 3 || p[0] != request[0]:
		return 0
	case p[1] == request[1]|exceptionBit:
		return 3
	case p[1] == request[1] && int(p[2]) == size:
		return 3 + size
	}
	return 0
}

// findRTU returns the first frame that can answer the request and has a right CRC, or nil.
func (c *client) findRTU(heard, request []byte, size int) []byte {
	for ; len(heard) > 0; heard = heard[1:] {
		n := answerLength(heard, request, size) + crcSize
		// A two-wire adapter may echo the request, which at some addresses looks like an answer, CRC and all.
		if n == crcSize || n > len(heard) || bytes.HasPrefix(request, heard[:min(n, len(request))]) {
			continue
		}
		if _, err := c.rtu.Decode(heard[:n]); err == nil {
			return heard[:n]
		}
	}
	return nil
}

// findTCP returns the first frame that answers the request and bears its transaction id, or nil.
func findTCP(heard, request []byte, size int) []byte {
	for ; len(heard) > tcpHeader; heard = heard[1:] {
		n := answerLength(heard[tcpHeader:], request[tcpHeader:], size)
		if n > 0 && tcpHeader+n <= len(heard) && bytes.HasPrefix(heard, request[:4]) && int(binary.BigEndian.Uint16(heard[4:])) == n {
			return heard[:tcpHeader+n]
		}
	}
	return nil
}
