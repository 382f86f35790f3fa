package probe

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/goburrow/modbus"
)

const (
	readHolding, readInput = modbus.FuncCodeReadHoldingRegisters, modbus.FuncCodeReadInputRegisters
	exceptionBit           = 0x80
	// scannedUnits is how many unit ids, from 1, are tried once the line's setting is known.
	scannedUnits = 16
	highestUnit  = 247
)

// A reading is a unit's answer to a request for one register.
type reading struct {
	unit      byte
	exception byte // 0 if it gave the register
	value     uint16
}

// isGatewayError reports whether a gateway answered in place of a unit that it cannot reach.
func (r reading) isGatewayError() bool {
	return r.exception == modbus.ExceptionCodeGatewayPathUnavailable || r.exception == modbus.ExceptionCodeGatewayTargetDeviceFailedToRespond
}

// A protocol is RTU or TCP.
type protocol struct {
	name     string
	packager func(unit byte) modbus.Packager
	unitAt   int // where a frame has the unit id
	trailer  int // how many bytes follow its data
}

func rtu() protocol {
	return protocol{"rtu", func(unit byte) modbus.Packager {
		handler := modbus.NewRTUClientHandler("")
		handler.SlaveId = unit
		return handler
	}, 0, 2}
}

func tcp() protocol {
	return protocol{"tcp", func(unit byte) modbus.Packager {
		handler := modbus.NewTCPClientHandler("")
		handler.SlaveId = unit
		return handler
	}, 6, 0}
}

// request asks for one register.
func (p protocol) request(unit, function byte, register uint16) []byte {
	data := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, register), 1)
	frame, _ := p.packager(unit).Encode(&modbus.ProtocolDataUnit{FunctionCode: function, Data: data}) // only a long one fails
	return frame
}

// decode returns the data of the frame at the start of heard, if it is sound and has that many bytes of it.
func (p protocol) decode(heard []byte, size int) (data []byte, ok bool) {
	if size += p.unitAt + 2 + p.trailer; len(heard) < size {
		return nil, false
	}
	unit, err := p.packager(0).Decode(heard[:size])
	if err != nil {
		return nil, false
	}
	return unit.Data, true
}

// readings finds the answers to requests for one register, among other bytes.
func (p protocol) readings(heard []byte) (found []reading) {
	for ; len(heard) > p.unitAt+1; heard = heard[1:] {
		switch unit, function := heard[p.unitAt], heard[p.unitAt+1]; function {
		case readHolding, readInput:
			if data, ok := p.decode(heard, 3); ok && data[0] == 2 {
				found = append(found, reading{unit: unit, value: binary.BigEndian.Uint16(data[1:])})
			}
		case readHolding | exceptionBit, readInput | exceptionBit:
			if data, ok := p.decode(heard, 1); ok && data[0] != 0 {
				found = append(found, reading{unit: unit, exception: data[0]})
			}
		}
	}
	return found
}

func hasModbusAnswer(heard []byte) bool { return len(rtu().readings(heard)) > 0 }

// hasModbusRequest reports whether heard holds a master's request to read.
func hasModbusRequest(heard []byte) bool {
	for ; len(heard) > 1; heard = heard[1:] {
		if function := heard[1]; function >= modbus.FuncCodeReadCoils && function <= readInput {
			if _, ok := rtu().decode(heard, 4); ok {
				return true
			}
		}
	}
	return false
}

func modbusUnit(address string) (unit byte, ok bool) {
	n, err := strconv.ParseUint(address, 10, 8)
	return byte(n), err == nil && n > 0
}

// modbusUnits returns the units that were asked for, and those up to last. None is 0, which addresses them all.
func (s *search) modbusUnits(last byte) (units []byte) {
	for _, address := range s.Addresses {
		if unit, ok := modbusUnit(address); ok {
			units = append(units, unit)
		}
	}
	for unit := range last {
		units = append(units, unit+1)
	}
	slices.Sort(units)
	return slices.Compact(units)
}

// modbusGreetings ends with the usual unit, which then has the long last pause for its answer.
func (s *search) modbusGreetings() (all []greeting) {
	for _, unit := range slices.Backward(s.modbusUnits(3)) {
		all = append(all, greeting{rtu().request(unit, readHolding, 0), shortPause})
	}
	return append(all, greeting{rtu().request(1, readInput, 0), shortPause})
}

// askModbusTCP comes before any text is sent to a socket, since a Modbus server hangs up on that.
func (s *search) askModbusTCP() *Finding {
	const direct = 255 // the unit id of a server that is no gateway
	s.warn()
	s.Say("Asking in Modbus TCP.")
	for _, unit := range append(s.modbusUnits(1), direct) {
		if len(tcp().readings(s.exchange(tcp().request(unit, readInput, 0), replyTime))) > 0 {
			if unit == direct {
				s.Addresses = append(slices.Clip(s.Addresses), strconv.Itoa(direct))
			}
			return s.askModbus(tcp(), nil)
		}
	}
	if s.err != nil && s.ctx.Err() == nil {
		_ = s.port.Close() // it has hung up
		s.open()
	}
	return nil
}

// askModbus finds the units, and a register of each that can be read. heard has the answers to the greetings.
func (s *search) askModbus(p protocol, heard []byte) *Finding {
	s.Say("Looking for Modbus units.")
	asked := s.modbusUnits(scannedUnits)
	for _, unit := range asked {
		heard = append(heard, s.exchange(p.request(unit, readHolding, 0), scanPause)...)
	}
	answers := p.readings(append(heard, s.drain(replyTime/2)...))
	units := slices.DeleteFunc(asked, func(unit byte) bool {
		return p.name == "rtu" && unit > highestUnit || !slices.ContainsFunc(answers, func(r reading) bool { return r.unit == unit && !r.isGatewayError() })
	})
	f := s.found("modbus", "Modbus "+map[string]string{"rtu": "RTU", "tcp": "TCP"}[p.name])
	if s.remote() {
		f.Settings = append(f.Settings, "protocol", p.name)
	}
	if len(units) >= scannedUnits {
		units = units[:1]
		f.note("Every unit id is answered, so the server probably ignores it.")
	}
	var sections []map[string]any
	for _, unit := range units {
		table, register := s.readableRegister(p, unit, f)
		value := map[string]any{"name": fmt.Sprint("register_", register), "register": register}
		sections = append(sections, map[string]any{"id": unit, "table": table, "type": "uint16", "values": []any{value}})
	}
	f.Settings = append(f.Settings, "units", sections)
	return f.note("Units above %d were tried only if given with --address.", scannedUnits).
		note("Modbus does not say what a register means: replace values with those in the device's manual.")
}

// readableRegister tries the first registers of both tables, and notes the outcome.
func (s *search) readableRegister(p protocol, unit byte, f *Finding) (table string, register uint16) {
	for register := range uint16(2) {
		for _, t := range []struct {
			name     string
			function byte
		}{{"input", readInput}, {"holding", readHolding}} {
			if got := p.readings(s.exchange(p.request(unit, t.function, register), time.Second)); len(got) > 0 && got[0].exception == 0 {
				f.note("Unit %d has %d in %s register %d.", unit, got[0].value, t.name, register)
				return t.name, register
			}
		}
	}
	f.note("Unit %d answers, but refuses registers 0 and 1.", unit)
	return "holding", 0
}
