package main

import (
	"slices"
	"testing"

	"stationgate/gateway/config"
)

func TestInitOffersEveryTypeOfSink(t *testing.T) {
	for name := range builtIn().Sinks {
		if !slices.ContainsFunc(setup().Offers, func(o config.Offer) bool { return o.Type == name && o.Title != "" }) {
			t.Errorf("sinkOffers lacks %q", name)
		}
	}
}
