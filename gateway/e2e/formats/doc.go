// Package formats tests how the built binary frames, dates and tells apart what real writers produce.
package formats
