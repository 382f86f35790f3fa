package plugins

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Path is a setting that names a place. The gateway resolves a relative one from the config file.
type Path string

// Nearest returns the path if it exists, or else the nearest above it that does: where it would be made.
// A link that leads nowhere is an error, since it often stands for a disk that is not mounted.
func (p Path) Nearest() (string, error) {
	for at := filepath.Clean(string(p)); ; at = filepath.Dir(at) {
		if _, err := os.Stat(at); !errors.Is(err, fs.ErrNotExist) || at == filepath.Dir(at) {
			return at, err
		}
		if target, err := os.Readlink(at); err == nil {
			return "", fmt.Errorf("%s is a link to %s, which does not exist; create that, or mount its disk", at, target)
		}
	}
}

// File is a Path to a small file of settings, such as a password or a certificate. It must be
// readable when the config is loaded, and a reload restarts the plugin if its content has changed.
type File string

// Secret is a setting that prints as stars. Convert it to a string only to send it.
type Secret string

const stars = "***"

func (Secret) String() string { return stars }

// GoString hides the secret from %#v.
func (Secret) GoString() string { return stars }

// LogValue hides the secret from log/slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(stars) }

// MarshalJSON hides the secret within a struct that is logged as JSON.
func (Secret) MarshalJSON() ([]byte, error) { return []byte(`"` + stars + `"`), nil }

// Duration is a setting such as "500ms", "5m", "1h30m" or "30d".
type Duration time.Duration

// Std returns it as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

func (d Duration) String() string { return d.Std().String() }

// UnmarshalText reads what time.ParseDuration does, or a number of days.
func (d *Duration) UnmarshalText(text []byte) error {
	s, scale := strings.ReplaceAll(strings.ToLower(string(text)), " ", ""), time.Duration(1)
	if days, ok := strings.CutSuffix(s, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		s, scale = days+"h", 24
	}
	v, err := time.ParseDuration(s)
	if err != nil || v < 0 || v > math.MaxInt64/scale {
		return fmt.Errorf(`%q is not a length of time, such as "30s", "5m", "12h" or "30d"`, text)
	}
	*d = Duration(v * scale)
	return nil
}

// Size is a number of bytes, written as "64KiB", "500MB" or a plain number.
type Size int64

var sizeUnits = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// UnmarshalText reads a number and an optional unit.
func (s *Size) UnmarshalText(text []byte) error {
	lower := strings.ToLower(strings.TrimSpace(string(text)))
	number := strings.TrimRight(lower, "kmgtib")
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	unit, known := sizeUnits[lower[len(number):]]
	if inRange := n >= 0 && n*unit < 1<<62; err != nil || !known || !inRange {
		return fmt.Errorf(`%q is not a size, such as "64KiB", "500MB" or "2GiB"`, text)
	}
	*s = Size(n * unit)
	return nil
}

func (s Size) String() string {
	for i, unit := range []string{"TiB", "GiB", "MiB", "KiB"} {
		if n := float64(s) / float64(int64(1)<<(40-10*i)); n >= 1 {
			return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + " " + unit
		}
	}
	return strconv.FormatInt(int64(s), 10) + " B"
}
