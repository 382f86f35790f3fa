package envelope

import (
	"bytes"
	"strings"

	"stationgate/plugins"
)

// nameParts is each kind's class and product in a QX/T 129 file name.
var nameParts = map[string][2]string{
	plugins.SurfaceHourly:   {"SURF", "O_AWS"},
	plugins.SurfaceMinute:   {"SURF", "O_AWS-MM"},
	plugins.RadiationHourly: {"RADI", "O_ARS"},
	plugins.RadiationMinute: {"RADI", "O_ARS-MM"},
	plugins.AcidRain:        {"CAWN", "O_AR"},
	plugins.Status:          {"SURF", "R_AWS"},
}

// makeFilename names a bulletin that came from no file. The time is yyyyMMddHHmmss.
func makeFilename(s *Sealed, time string) string {
	parts, ok := nameParts[s.Kind]
	if !ok {
		parts = [2]string{"SURF", "O_" + strings.ToUpper(strings.ReplaceAll(s.Kind, "_", "-"))}
	}
	regional, correction, extension := "", "", ".txt"
	if s.Level == "P" {
		regional = "-REG"
	}
	if strings.HasPrefix(s.Correction, "CC") && plugins.IsName(s.Correction) {
		correction = "-" + s.Correction
	}
	switch {
	case isBUFR(s.Body):
		extension = ".BIN"
	case bytes.HasPrefix(s.Body, []byte("<?xml")):
		extension = ".XML"
	}
	return "Z_" + parts[0] + "_I_" + s.Station + regional + "_" + time + "_" + parts[1] + "_FTM" + correction + extension
}
