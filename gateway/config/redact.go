package config

import (
	"cmp"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"stationgate/plugins"
	"stationgate/plugins/settings"
)

const stars = "***"

// Redacted returns the settings in force, by section and key, with stars for all that may be secret: a
// plugins.Secret, a field tagged `secret`, and each value of a table whose keys the site chooses.
// The replacer takes the secrets out of any other text, including those in the files that the config names.
func (c *Config) Redacted() (tree map[string]any, scrub *strings.Replacer) {
	var r redactor
	tree = r.section(c)
	inputs, sinks, kinds := map[string]any{}, map[string]any{}, map[string]any{}
	for name, input := range c.Inputs {
		inputs[name] = r.section(input.Plugin, &input)
	}
	for name, sink := range c.Sinks {
		sinks[name] = r.section(sink.Plugin, &sink)
	}
	for name, kind := range c.Kinds {
		kinds[name] = r.section(&kind)
	}
	tree["input"], tree["sink"], tree["kind"] = inputs, sinks, kinds

	// The longest go first, or a part of one would be left standing.
	slices.SortFunc(r.secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range r.secrets {
		pairs = append(pairs, secret, stars)
	}
	return tree, strings.NewReplacer(pairs...)
}

type redactor struct{ secrets []string }

func (r *redactor) section(targets ...any) map[string]any {
	section, tagged := map[string]any{}, map[string]bool{}
	targets = slices.DeleteFunc(targets, func(t any) bool {
		v := reflect.ValueOf(t)
		return v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct
	})
	for _, target := range targets {
		for _, field := range reflect.VisibleFields(reflect.TypeOf(target).Elem()) {
			_, tagged[field.Tag.Get("toml")] = field.Tag.Lookup("secret")
		}
	}
	for key, v := range settings.FieldsOf(targets...) {
		if isSection := v.Kind() == reflect.Map && v.Type().Elem().Kind() == reflect.Struct; !v.IsZero() && !isSection {
			section[key] = r.value(key, v, tagged[key])
		}
	}
	return section
}

var (
	secretKey = regexp.MustCompile(`(?i)pass|secret|token|key|auth|credential`)
	// A token has digits among its letters. Taking a plain word or a path out of a log would only garble it.
	likeAToken = regexp.MustCompile(`[\w+-]*\d[\w+-]*`)
)

func (r *redactor) value(key string, v reflect.Value, hidden bool) any {
	switch setting := v.Interface().(type) {
	case plugins.Secret:
		r.add(string(setting))
		return stars
	case plugins.File:
		content, _ := readSmall(string(setting)) // what cannot be read cannot leak from here
		for line := range strings.Lines(string(content)) {
			r.add(strings.Trim(line, "\ufeff \r\n"))
		}
		return string(setting)
	case plugins.Duration, plugins.Size, Silence:
		return fmt.Sprint(setting)
	}
	switch v.Kind() {
	case reflect.Interface:
		return r.value(key, v.Elem(), true)
	case reflect.Slice:
		list := make([]any, v.Len())
		for i := range list {
			list[i] = r.value(key, v.Index(i), hidden)
		}
		return list
	case reflect.Map:
		table := map[string]any{}
		for name, item := range v.Seq2() {
			table[name.String()] = r.value(name.String(), item, true)
		}
		return table
	case reflect.Struct:
		if v.CanAddr() && !hidden {
			return r.section(v.Addr().Interface())
		}
	default:
	}
	// An address with a login or a query is refused, but a config with problems may have one.
	text := fmt.Sprint(v.Interface())
	if !hidden && !strings.Contains(text, "@") && (!strings.Contains(text, "://") || !strings.Contains(text, "?")) {
		return v.Interface()
	}
	if u, err := url.Parse(text); secretKey.MatchString(key) || err == nil && u.User != nil {
		r.add(text)
	}
	r.addTokens(text)
	return stars
}

// add notes a secret, and if it is a URL, also those of its parts that could be quoted alone.
func (r *redactor) add(secret string) {
	if len(secret) >= 4 {
		quoted := strconv.Quote(secret) // as a log line or JSON has it
		again := strconv.Quote(quoted[1 : len(quoted)-1])
		r.secrets = append(r.secrets, secret, quoted[1:len(quoted)-1], again[1:len(again)-1])
	}
	if u, err := url.Parse(secret); err == nil && u.Host != "" {
		if password, ok := u.User.Password(); ok {
			r.add(password)
		}
		r.addTokens(u.RequestURI())
	}
}

func (r *redactor) addTokens(text string) {
	for _, token := range likeAToken.FindAllString(text, -1) {
		if len(token) >= 8 {
			r.secrets = append(r.secrets, token)
		}
	}
}
