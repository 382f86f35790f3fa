package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"stationgate/plugins"
	"stationgate/sinks/internal/naming"
)

// Settings are those that FTP and SFTP share.
type Settings struct {
	URLs   []plugins.Secret `toml:"urls"`   // They are secret in case one holds a password by mistake.
	Rename bool             `toml:"rename"` // If false, files are written under their final names.
	plugins.Login
}

// URL is one of the urls.
type URL struct {
	Scheme, Host, Port string

	dir    string // the path, with its placeholders
	root   string // the folders before the first placeholder
	folder naming.Folder
}

// Address returns the host and port to connect to.
func (u URL) Address() string { return net.JoinHostPort(u.Host, u.Port) }

// ParseURL reads a URL. Its errors never quote it. As with curl, the path of an FTP URL counts from
// the login's folder unless it starts with two slashes, and that of an SFTP URL only if it starts with /~/.
func ParseURL(text plugins.Secret) (URL, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(string(text)), "://")
	host, dir, _ := strings.Cut(rest, "/")
	scheme = strings.ToLower(scheme)
	u, err := url.Parse("//" + host)
	dir, escapeErr := url.PathUnescape(dir)
	switch {
	case strings.Contains(rest, "@"):
		return URL{}, errors.New("seems to hold a login: give that as username and password, and write any other @ as %40")
	case err != nil || u.Hostname() == "" || u.Host != host || strings.HasSuffix(host, ":"):
		return URL{}, errors.New("is not a scheme, a host, an optional port and a path, as in sftp://obs.example:22/incoming")
	case escapeErr != nil || strings.ContainsFunc(dir, unicode.IsControl):
		return URL{}, errors.New("has a control character or a lone % in its path; write % as %25")
	}
	port := "21"
	if scheme == "sftp" {
		port = "22"
	}
	port = cmp.Or(u.Port(), port)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return URL{}, errors.New("has a port that is not from 1 to 65535")
	}
	if below, inHome := strings.CutPrefix(dir+"/", "~/"); inHome {
		dir = "./" + below
	} else if scheme == "sftp" && dir != "" {
		dir = "/" + dir
	}
	folder, err := naming.ParseFolder(dir)
	if err != nil {
		return URL{}, fmt.Errorf("has a wrong path: %w", err)
	}
	return URL{scheme, u.Hostname(), port, dir, rootOf(dir), folder}, nil
}

func rootOf(dir string) string { return path.Clean(string(plugins.Path(dir).Root())) }

// Problems reports every shared setting that is wrong. Each URL must have one of the schemes.
func (s *Settings) Problems(schemes ...string) []error {
	errs := []error{s.Validate()}
	if len(s.URLs) == 0 {
		errs = append(errs, fmt.Errorf(`urls: required, such as ["%s://obs.example/incoming"]`, schemes[0]))
	}
	for i, text := range s.URLs {
		u, err := ParseURL(text)
		if !strings.Contains(string(text), "://") || err == nil && !slices.Contains(schemes, u.Scheme) {
			err = fmt.Errorf("must start with %s://", strings.Join(schemes, ":// or "))
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("urls: entry %d %w", i+1, err))
		}
	}
	if s.Username == "" {
		errs = append(errs, errors.New("username: required; it is the account on the server"))
	}
	return errs
}

// roundTrips is about how many an answer takes.
const roundTrips = 10

// Traits names each endpoint by its scheme and address. Results and reports go as they do to a local folder.
func (s *Settings) Traits() plugins.Traits {
	traits := plugins.Traits{OnRequest: naming.NotObservations(), RoundTrips: roundTrips}
	for i, text := range s.URLs {
		name := fmt.Sprint("entry ", i+1)
		if u, err := ParseURL(text); err == nil {
			name = u.Scheme + "://" + u.Address()
		}
		if slices.Contains(traits.Endpoints, name) {
			name = fmt.Sprintf("%s (%d)", name, i+1)
		}
		traits.Endpoints = append(traits.Endpoints, name)
	}
	return traits
}

// Try logs in at each endpoint. Unless files go under their final names, it also writes, renames and removes a hidden file.
func (s *Settings) Try(ctx context.Context, env plugins.Env, dial Dialer) (notes []string, err error) {
	for i, name := range s.Traits().Endpoints {
		env.Endpoint = i
		note, failure := s.try(ctx, env, dial)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("urls: %s: %w", name, failure))
		} else {
			notes = append(notes, name+" "+note)
		}
	}
	return notes, err
}

func (s *Settings) try(ctx context.Context, env plugins.Env, dial Dialer) (note string, err error) {
	sink, err := s.open(ctx, env, dial)
	if err != nil {
		return "", err
	}
	defer sink.stop()
	defer context.AfterFunc(ctx, sink.stop)()
	if !s.Rename {
		return "takes the login; only a bulletin can try the folder", nil
	}
	note, err = sink.tryFolder(sink.url.root)
	// A centre may let each station write only in its own folder.
	own := rootOf(strings.NewReplacer("{IIIII}", env.Station.ID, "{CCCC}", env.Station.Province).Replace(sink.url.dir))
	if plugins.AsRefusal(err) != nil && own != sink.url.root {
		return sink.tryFolder(own)
	}
	return note, err
}

// tryFolder writes, renames and removes a hidden file.
func (s *sink) tryFolder(dir string) (note string, err error) {
	trial := &file{dir: dir, body: []byte("stationgate check\n")}
	trial.part = path.Join(dir, s.prefix+"trial"+naming.PartSuffix)
	r := round{Server: s.server, files: []*file{trial}}
	if err := cmp.Or(r.Remove([]string{trial.part}), r.write(), r.checkSizes(), trial.err); err != nil {
		return "", errors.Join(err, r.Remove([]string{trial.part}))
	}
	refused, err := r.refusesRename(trial)
	if note = "takes files in " + trial.dir; refused {
		note += ", but renames none, so a file can be seen before it is whole; rename = false saves finding that out at each login"
	}
	return note, cmp.Or(err, r.removeParts())
}
