package decode_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
	"stationgate/plugins/decode"
)

// spell writes a value as its code, its number or text, its unit, its quality and whether it is raw.
func spell(v plugins.Value) string {
	words := []string{v.Code, v.Text, "", v.Unit, v.Quality, ""}
	if !math.IsNaN(v.Number) {
		words[2] = fmt.Sprint(v.Number)
	}
	if v.Raw {
		words[5] = "raw"
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func spellAll(values []plugins.Value) string {
	var all []string
	for _, v := range values {
		all = append(all, spell(v))
	}
	return strings.Join(all, "; ")
}

// lineInput is the config of an input that has a format's settings.
type lineInput struct{ bulletin.Settings }

func (lineInput) Open(context.Context, plugins.Env) (plugins.Input, error) {
	return nil, plugins.ErrUnsupported
}

const (
	bgHead   = "BG,57494,01,YTMP,000,20270101080000,001,"
	dataHead = "DATADICK,V202401,57494,YISMO00,N01,OB,20270101080000,"
	toa5Head = `"TOA5","Mast","CR1000","1","os","p","1","Min"` + "\r\n" + `"TIMESTAMP","RECORD","AirT","RH","Note"` + "\r\n" +
		`"TS","RN","Deg C","% ",""` + "\r\n" + `"","","Avg","Smp","Smp"` + "\r\n"
	toa5Row = `"2027-01-01 08:00:00",7,-1.5,"NAN","a,b"` + "\r\n"
	toa5All = "AirT -1.5 Deg C; RH % missing; Note a,b"
)

func dmgd(ones, rest string) string {
	return "DMGD 57494 2027-01-01 08:00 " + ones + strings.Repeat("0", 45-len(ones)) + " " + rest
}

// cases has, for each decoder, bodies and their values. They are the seeds of its fuzz target too.
var cases = map[string]map[string]string{
	"BG": {
		bgHead + "002,01,AAA5,-003,AGA,10132,01,z,0,0000,ED":                                       "AAA5 -0.3 °C good; AGA 1013.2 hPa doubtful; z 0",
		"BG,57494,303600,1140300,00236,01,YTMP,000,20270101080000,001,001,00,AFA,023,0,0000,ED":    "AFA 2.3 m/s good",
		"BG,001,57494,303600,1140300,00236,01,YTMP,000,20270101080000,001,001,00,AFA,023,2,0,ED\n": "AFA 2.3 m/s wrong",
		bgHead + "004,00,AFA,///,AFB,000,AFC,000,AFD,-00,0879,0000,ED":                             "AFA m/s missing; AFB m/s missing; AFC m/s not observed; AFD 0 m/s unchecked",
		bgHead + "003,00,AAA,0052,AHA,003,QQQ,12,005,0000,ED":                                      "AAA 52 good raw; AHA 3 good raw; QQQ 12 flag 5 raw",
		bgHead + "004,00,AFA150a,031,AEBl150,1234,AGAl,0125,AGAa,10140,0000,0000,ED":               "AFA150a 3.1 m/s good; AEBl150 12.34 ° good; AGAl 0.0125 hPa good; AGAa 10140 good raw",
		bgHead + "001,00,AFA,0x10,0,0000,ED":                                                       "AFA 0x10 m/s good",
		bgHead + "003,01,AFA,023,AFB,024,00,z,0,0000,ED":                                           "",
		bgHead + "001,01,AFA,023,AFB,024,00,z,0,0000,ED":                                           "",
		bgHead + "001,00,AFA,02":                                                                   "",
		bgHead + "001,00,AFA,023,0,0000,ED\r\n" + bgHead + "001,00,AFA,024,0,0000,ED":              "",
	},
	"DATADICK": {
		dataHead + "TEMPA,/,/,TEMPA,12.5,0,TEMPA,12.9,1,z,0,0000,ED":           "TEMPA °C missing; TEMPA#2 12.5 °C good; TEMPA#3 12.9 °C doubtful; z 0",
		"57494" + dataHead + "PRECA_p24accu,1.2,0,TEMPA_mmstd,0.05,0,0000,ED":  "PRECA_p24accu 1.2 mm good; TEMPA_mmstd 0.05 good raw",
		strings.Replace(dataHead, "OB", "ST", 1) + "xA,DC,xE,12.6,z,N,0000,ED": "xA DC; xE 12.6 V; z N",
		dataHead + "HUMIA,50,0,TEMPA,1,PRESA,1013.2,0,WSPDA,1.0,0,z,0,0000,ED": "",
	},
	"DMGD": {
		dmgd("11", "270 35"):                   "DMGD45_1 270 °; DMGD45_2 3.5 m/s",
		dmgd("11", "270 * *1F"):                "DMGD45_1 270 °; DMGD45_2 m/s missing",
		dmgd("11", "02 270 35"):                "DMGD45_1 270 ° good; DMGD45_2 3.5 m/s wrong",
		dmgd("111", "270 35 9"):                "DMGD45_1 270 °; DMGD45_2 3.5 m/s; DMGD45_3 9 raw",
		dmgd("1111111", "8888880 12"):          "DMGD45_1 ° missing; DMGD45_2 m/s missing; DMGD45_3 missing; DMGD45_4 missing; DMGD45_5 missing; DMGD45_6 missing; DMGD45_7 1.2 mm good",
		dmgd("1111111", "0000000 1 2 3 4 5 6"): "",
		dmgd("111", "270 35"):                  "",
		"DMGD 57494 2027-01-01 08:00 011 7 8":  "DMGD3_2 7 raw; DMGD3_3 8 raw",
	},
	"TOA5": {
		toa5Head + toa5Row: toa5All,
		"\ufeff" + strings.ReplaceAll(toa5Head+toa5Row, "\r\n", "\n \n"):       toa5All,
		strings.ReplaceAll(toa5Head+toa5Row, "\r\n", "\r"):                     toa5All,
		strings.ReplaceAll(toa5Head, ",", ";") + `"2027-01-01";7;-1,5;NAN;a,b`: toa5All,
		"TOACI1,Mast,Min\nTMSTAMP,RECNBR,AirT\n2027-01-01 08:00:00,1,1.5e1\n":  "AirT 15",
		toa5Head + toa5Row + toa5Row:                                           "",
		toa5Head + `"2027-01-01 08:00:00",7,-1.5`:                              "",
	},
	"WXT": {
		"0R2,Ta=13.8C,Ua=75.2P,Pa=1.0157B":             "Ta 13.8 °C; Ua 75.2 %; Pa 1.0157 bar",
		"0r2,Ta=56.8FGZZ":                              "Ta 56.8 °F",
		"1R1,Dm=000#,Sm=4.0N,Sx=5.0Q":                  "Dm@1 missing; Sm@1 4 kn; Sx@1 5 raw",
		"0R0,Ri=1.2M,Hc=3.0M,Vh=12.0N,Zz=1.5X,Id=0451": "Ri 1.2 mm/h; Hc 3 hits/cm²; Vh 12 V; Zz 1.5 raw; Id 0451",
		"0R1,Dn=0m=032D,Sm=0.1M":                       "Sm 0.1 m/s",
	},
	"NMEA": {
		"$WIMWV,282,R,0.1,M,A*37":                  "MWV_angle_R 282 °; MWV_speed_R 0.1 m/s",
		"$IIMWV,282,T,0.1,K,V*00":                  "MWV_angle_T@II ° missing; MWV_speed_T@II km/h missing",
		"$WIXDR,C,23.3,C,0,P,1.009,B,BARO,G,7,,X":  "XDR_C_0 23.3 °C; XDR_P_BARO 1.009 bar; XDR_G_X 7 raw",
		"$WIXDR,C,23.3,C":                          "",
		"$GPRMC,061500.00,A,3000.000,N,11400.0*5C": "",
		"$WIMDA,30.2,I,1.02,B,17.7,C,,,43.3,,5.0,C,131.5,T,128.6,M,0.8,N,0.4,M*54": "MDA_pressure_inHg 30.2 inHg; MDA_pressure_bar 1.02 bar; " +
			"MDA_air_temperature 17.7 °C; MDA_water_temperature °C missing; MDA_relative_humidity 43.3 %; MDA_absolute_humidity missing; " +
			"MDA_dew_point 5 °C; MDA_direction_true 131.5 °; MDA_direction_magnetic 128.6 °; MDA_speed_knots 0.8 kn; MDA_speed 0.4 m/s",
	},
	"Modbus": {
		`{"time":"2027-01-02T17:00:00Z","unit":1,"values":[{"name":"air_temperature","value":10.4,"unit":"°C"},{"name":"x","value":null,"more":1}]}`: "air_temperature 10.4 °C; x missing",
		`{"values":[{"name":"x","value":1}`: "",
	},
	"Groups": {
		"A1 t=-1.5 rh=80": "air_temperature -1.5 raw; rh 80 raw",
		"A1 t=///":        "air_temperature missing",
		"no match":        "",
	},
}

func decoderFor(format string) plugins.Decoder {
	if format == "Groups" {
		return decode.New(lineInput{bulletin.Settings{Pattern: `^(?P<station>\w+) t=(?P<air_temperature>\S*)(?: rh=(?P<rh>\S+))?`}}, nil)
	}
	return decode.New(nil, nil)
}

func TestBodiesGiveTheirValues(t *testing.T) {
	for format, bodies := range cases {
		decoder := decoderFor(format)
		for body, want := range bodies {
			if got := spellAll(decoder([]byte(body))); got != want {
				t.Errorf("%q\n got %s\nwant %s", body, got, want)
			}
		}
	}
}

func TestASiteAddsToTheTableAndCorrectsIt(t *testing.T) {
	values := decode.New(nil, map[string]plugins.Element{
		"AAA":   {Scale: new(0.1), Unit: new("°C")},
		"AAA#2": {Name: "Spare thermometer"},
		"AFA":   {Scale: new(0.01), Missing: []float64{999}},
		"AGA":   {Hide: true},
		"QQQ":   {NameZH: "水位", Scale: new(0.3), Unit: new("m")},
	})([]byte(bgHead + "006,00,AAA,0052,AAA,0053,AFA,123,AFA,999,AGA,10132,QQQ,3,000000,0000,ED"))
	if got, want := spellAll(values), "AAA 5.2 °C good; AAA#2 5.3 °C good; AFA 1.23 m/s good; AFA#2 m/s missing; QQQ 0.9 m good"; got != want {
		t.Fatalf("got %s\nwant %s", got, want)
	}
	for i, want := range map[int]string{0: "Air temperature 气温", 1: "Spare thermometer Spare thermometer", 4: "水位 水位"} {
		if got := values[i].Name + " " + values[i].NameZH; got != want {
			t.Errorf("named %s, want %s", got, want)
		}
	}
}

func TestAMisspeltLabelIsNotTakenForAValue(t *testing.T) {
	for group, valid := range map[string]bool{
		"temp": true, "tide": true, "station_pressure": true, "rain_time": true, "radiation": true,
		"Time": false, "tmie": false, "timestamp": false, "date": false, "staton": false, "station_id": false, "devise": false,
	} {
		if err := (bulletin.Settings{Format: "lines", Pattern: "(?P<" + group + ">.)"}).Validate(); (err == nil) != valid {
			t.Errorf("%s: %v", group, err)
		}
	}
	if (bulletin.Settings{Names: []bulletin.NameRule{{Pattern: "(?P<temp>.)"}}}).Validate() == nil {
		t.Error("a file's name may hold a value")
	}
}

// fuzz checks what the gateway relies on: that the body stays as it is, that codes are distinct, and that numbers are finite.
func fuzz(f *testing.F, format string) {
	for body := range cases[format] {
		f.Add(body)
	}
	decoder := decoderFor(format)
	f.Fuzz(func(t *testing.T, text string) {
		body, codes := []byte(text), map[string]bool{"": true}
		values := decoder(body)
		for _, v := range values {
			isNumber := !math.IsNaN(v.Number)
			if codes[v.Code] || math.IsInf(v.Number, 0) || isNumber && (v.Text != "" || v.Quality == plugins.Missing) || !isNumber && v.Text+v.Quality == "" {
				t.Fatalf("%+v among %s", v, spellAll(values))
			}
			codes[v.Code] = true
		}
		if first := spellAll(values); first != spellAll(decoder(body)) || string(body) != text {
			t.Fatalf("a second reading differs from %s", first)
		}
	})
}

func FuzzBG(f *testing.F)       { fuzz(f, "BG") }
func FuzzDatadick(f *testing.F) { fuzz(f, "DATADICK") }
func FuzzDMGD(f *testing.F)     { fuzz(f, "DMGD") }
func FuzzTOA5(f *testing.F)     { fuzz(f, "TOA5") }
func FuzzWXT(f *testing.F)      { fuzz(f, "WXT") }
func FuzzNMEA(f *testing.F)     { fuzz(f, "NMEA") }
func FuzzModbus(f *testing.F)   { fuzz(f, "Modbus") }
func FuzzGroups(f *testing.F)   { fuzz(f, "Groups") }
