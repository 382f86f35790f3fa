package main

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"stationgate/gateway/config"
)

const checkout = "../../.."

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// loadExample takes the password and certificate files that an example names on trust.
func loadExample(t *testing.T, name, text string) {
	t.Helper()
	_, err := config.Parse(filepath.Join(t.TempDir(), name), []byte(text), builtIn())
	problems, _ := errors.AsType[config.Problems](err)
	for _, p := range problems {
		if !strings.Contains(p.Text, "does not exist; create it") {
			t.Error(p)
		}
	}
}

func TestEveryExampleConfigLoads(t *testing.T) {
	paths, _ := filepath.Glob(checkout + "/configs/*.toml")
	if len(paths) < 2 {
		t.Fatalf("found only %v", paths)
	}
	for _, path := range paths {
		loadExample(t, filepath.Base(path), readFile(t, path))
	}
}

func TestShippedConfigLoadsWithEverythingUncommented(t *testing.T) {
	text := regexp.MustCompile(`(?m)^# (\[|\w+ = )`).ReplaceAllString(readFile(t, checkout+"/configs/stationgate.toml"), "$1")
	if !strings.Contains(text, "\n[sink.province]") {
		t.Fatal("nothing was uncommented")
	}
	loadExample(t, "stationgate.toml", text)
}

func TestEverySettingIsDocumented(t *testing.T) {
	var docs strings.Builder
	pages, _ := filepath.Glob(checkout + "/docs/*.md")
	for _, page := range pages {
		docs.WriteString(readFile(t, page))
	}
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Map || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct {
			return
		}
		for _, field := range reflect.VisibleFields(typ) {
			if key := field.Tag.Get("toml"); key != "" && key != "-" {
				if !regexp.MustCompile("`\\[?" + key + "\\b").MatchString(docs.String()) {
					t.Errorf("docs/ does not describe %s of %v", key, typ)
				}
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[config.Config]())
	for _, newConfig := range builtIn().Inputs {
		visit(reflect.TypeOf(newConfig()))
	}
	for _, newConfig := range builtIn().Sinks {
		visit(reflect.TypeOf(newConfig()))
	}
}
