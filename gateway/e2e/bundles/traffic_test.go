//go:build servers

package bundles

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"time"

	"stationgate/gateway/e2e/rig"
)

// readings wander from one minute to the next, as the weather's do.
type readings struct {
	random *rand.Rand
	values [24]float64
}

func newReadings() *readings {
	r := &readings{random: rand.New(rand.NewPCG(1, 2))}
	for i := range r.values {
		r.values[i] = 20 + 900*r.random.Float64()*r.random.Float64()
	}
	return r
}

// day returns a file with a message for each minute.
func (r *readings) day(header string, message func(at time.Time, v []float64) []byte) []byte {
	file := []byte(header)
	for minute := range 1440 {
		for i := range r.values {
			r.values[i] = max(0, r.values[i]+r.random.NormFloat64()*[]float64{0.05, 0.3, 2}[i%3])
		}
		file = append(file, message(rig.FirstFrame.Add(time.Duration(minute)*time.Minute), r.values[:])...)
	}
	return file
}

func toa5Day() []byte {
	names, units, processing := `"TIMESTAMP","RECORD"`, `"TS","RN"`, `"",""`
	for _, column := range []string{"BattV", "RH", "WindDir", "AirTC", "WS_ms", "SlrW", "BP_mbar", "WS_max", "NetRad", "SoilT", "VWC", "PAR"} {
		names, units, processing = names+`,"`+column+`_Avg"`, units+`,"units"`, processing+`,"Avg"`
	}
	header := `"TOA5","Mast","CR1000X","4720","CR1000X.Std.06.00","CPU:mast.CR1X","13058","Minute"` + "\r\n" + names + "\r\n" + units + "\r\n" + processing + "\r\n"
	return newReadings().day(header, func(at time.Time, v []float64) []byte {
		row := fmt.Appendf(nil, "%q,%d", at.Format(time.DateTime), at.Unix()/60%100_000)
		for _, value := range v[:12] {
			row = fmt.Appendf(row, ",%.4g", value)
		}
		return append(row, "\r\n"...)
	})
}

func nmeaDay() []byte {
	return newReadings().day("", func(_ time.Time, v []float64) (lines []byte) {
		for _, sentence := range []string{
			fmt.Sprintf("WIMWV,%.0f,R,%.1f,M,A", v[2], v[1]/40),
			fmt.Sprintf("WIXDR,C,%.1f,C,0,H,%.1f,P,0,P,%.1f,H,0", v[0]/20, v[4]/10, 900+v[3]/5),
		} {
			var sum byte
			for _, c := range []byte(sentence) {
				sum ^= c
			}
			lines = fmt.Appendf(lines, "$%s*%02X\r\n", sentence, sum)
		}
		return lines
	})
}

// bufrDay has messages of edition 4 with 96 values of 13 bits, of which a quarter are missing.
func bufrDay() []byte {
	return newReadings().day("", func(at time.Time, v []float64) []byte {
		bits := new(big.Int)
		for i := range 96 {
			value := int64(v[i%len(v)]*float64(1+i/len(v))*1.7) % (1 << 13)
			if i >= 72 {
				value = 1<<13 - 1
			}
			bits.Or(bits.Lsh(bits, 13), big.NewInt(value))
		}
		section := func(content []byte) []byte { return append([]byte{0, 0, byte(3 + len(content))}, content...) }
		identification := append(binary.BigEndian.AppendUint16([]byte{0, 0, 38, 0, 0, 0, 0, 0, 7, 0, 29, 0}, uint16(at.Year())),
			byte(at.Month()), byte(at.Day()), byte(at.Hour()), byte(at.Minute()), 0)
		message := slices.Concat([]byte("BUFR\x00\x00\x00\x04"), section(identification), section([]byte{0, 0, 1, 0x80, 0xc7, 0x60}),
			section(bits.FillBytes(make([]byte, 1+96*13/8))), []byte("7777"))
		message[6] = byte(len(message))
		return message
	})
}
