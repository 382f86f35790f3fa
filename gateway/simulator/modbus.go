package simulator

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
)

const (
	rtuRequest = 8  // bytes in a request to read, or to write one register
	tcpRequest = 12 // the same, with the header of Modbus TCP in place of the CRC
	tcpHeader  = 6

	sensorRegisters = 40
	missingRegister = 32767
)

// splitModbus finds requests, and passes over all other bytes. A socket takes Modbus TCP as well as RTU.
func splitModbus(socket bool) bufio.SplitFunc {
	return func(data []byte, _ bool) (advance int, request []byte, err error) {
		for ; len(data)-advance >= rtuRequest; advance++ {
			switch rest := data[advance:]; {
			case socket && bytes.HasPrefix(rest[2:], []byte{0, 0, 0, tcpRequest - tcpHeader}):
				if len(rest) < tcpRequest {
					return advance, nil, nil
				}
				return advance + tcpRequest, rest[:tcpRequest], nil
			case crc16(0xffff, rest[:rtuRequest]) == 0:
				return advance + rtuRequest, rest[:rtuRequest], nil
			}
		}
		return advance, nil, nil
	}
}

// modbusFields returns a request's unit, function, address and count, without the header or the CRC.
func modbusFields(request []byte) []byte {
	if len(request) == tcpRequest {
		return request[tcpHeader:]
	}
	return request[:rtuRequest-2]
}

func describeModbus(request []byte) string { return fmt.Sprintf("% x", modbusFields(request)) }

// answerModbus answers as unit 1, which has only input registers.
func (l *Line) answerModbus(request []byte) []byte {
	const readInput, exception, illegalFunction, illegalAddress = 4, 0x80, 1, 2
	fields := modbusFields(request)
	unit, function, first, count := fields[0], fields[1], int(binary.BigEndian.Uint16(fields[2:])), int(binary.BigEndian.Uint16(fields[4:]))
	var out []byte
	switch {
	case unit != 1:
		return nil
	case function != readInput:
		out = []byte{unit, function | exception, illegalFunction}
	case count == 0 || first+count > sensorRegisters:
		out = []byte{unit, function | exception, illegalAddress}
	default:
		out = append([]byte{unit, function, byte(2 * count)}, l.registers()[2*first:2*(first+count)]...)
	}
	if len(request) == tcpRequest {
		return append(append(request[:tcpHeader-1:tcpHeader-1], byte(len(out))), out...)
	}
	out = binary.LittleEndian.AppendUint16(out, crc16(0xffff, out))
	if l.faultState.frames++; l.opts.Faults.BadChecksum > 0 && l.faultState.frames%l.opts.Faults.BadChecksum == 0 {
		out[len(out)-3] ^= 1
	}
	return out
}

// registers returns all the input registers, which hold tenths at the addresses that a Vaisala WXT uses.
func (l *Line) registers() (data []byte) {
	r := l.reading()
	values := map[int]float64{10: r.Humidity, 14: r.Pressure, 18: r.WindDirection, 31: r.Temperature, 35: r.DewPoint}
	for address := range sensorRegisters {
		tenths := int16(missingRegister)
		if value, measured := values[address]; measured {
			tenths = int16(math.Round(10 * value))
		}
		data = binary.BigEndian.AppendUint16(data, uint16(tenths))
	}
	return data
}
