package simulator

import "fmt"

// nmeaSentences returns one round of a weather talker's sentences.
func (l *Line) nmeaSentences() (out []byte) {
	const knots, inchesOfMercury = 3600.0 / 1852, 0.02953 // in one m/s, and in one hPa
	r := l.reading()
	for _, fields := range []string{
		fmt.Sprintf("WIMWV,%.1f,R,%.1f,M,A", r.WindDirection, r.WindSpeed),
		fmt.Sprintf("WIMDA,%.4f,I,%.4f,B,%.1f,C,,C,%.1f,,%.1f,C,%.1f,T,,M,%.1f,N,%.1f,M",
			r.Pressure*inchesOfMercury, r.Pressure/1000, r.Temperature, r.Humidity, r.DewPoint, r.WindDirection, r.WindSpeed*knots, r.WindSpeed),
		fmt.Sprintf("WIXDR,C,%.1f,C,TEMP,P,%.4f,B,PRESS,H,%.1f,P,RH", r.Temperature, r.Pressure/1000, r.Humidity),
	} {
		var sum byte
		for _, b := range []byte(fields) {
			sum ^= b
		}
		out = append(out, l.withFaults(fmt.Sprintf("$%s*%02X", fields, sum))...)
	}
	return out
}
