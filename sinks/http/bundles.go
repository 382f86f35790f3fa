package http

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"stationgate/plugins"
)

const bundleType = "application/vnd.stationgate.bundle"

// bundlePath returns where bundles go: beside the path for single bulletins, and not below it, since a server
// often gives one handler all that is below its path.
func bundlePath(path string) string {
	if path = strings.TrimRight(path, "/"); path == "" {
		return "/bundles"
	}
	return path + plugins.BundleSuffix
}

// askAboutBundles returns nil if the server has said that it reads bundles. Many servers answer 2xx to any
// request, and such a one must neither be sent a bundle nor be believed to have stored it.
func (p *endpoint) askAboutBundles(upload *http.Request) error {
	if p.readsBundles.Load() {
		return nil
	}
	question := upload.Clone(upload.Context())
	question.Method, question.ContentLength, question.Header = http.MethodOptions, 0, p.headers.Clone()
	question.GetBody = func() (io.ReadCloser, error) { return http.NoBody, nil }
	response, err := p.ask(question) //nolint:bodyclose // exchange has closed it
	if err != nil {
		return p.failure(err)
	}
	if status := response.StatusCode; namesBundles(response) {
		p.readsBundles.Store(true)
		return nil
	} else if (status >= http.StatusBadGateway || slices.Contains(busyStatuses, status)) && !slices.Contains(p.holdOn, status) {
		return p.answerFor(response)
	}
	return p.noBundles(response)
}

func namesBundles(r *http.Response) bool {
	return strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Accept-Post"), ",")), bundleType)
}

// noBundles returns the refusal for a server whose answer does not name bundles. It is asked again before the next.
func (p *endpoint) noBundles(r *http.Response) error {
	p.readsBundles.Store(false)
	return &plugins.Refusal{Wait: busyWait, Err: fmt.Errorf(
		"%s answered %d without the header Accept-Post: %s, so it may not read bundles: have it serve the path for bundles, or remove bundle = true",
		&p.origin, r.StatusCode, bundleType)}
}
