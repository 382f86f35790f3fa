// Package wire is the byte encoding of everything in the spool: varints and length-prefixed strings.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed says that bytes ended early or held an impossible length.
var ErrMalformed = errors.New("malformed record")

// AppendString appends text with its length.
func AppendString[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// Reader takes values off the front of a slice. After a failure every value is zero, so that a
// decoder checks Err once, at its end.
type Reader struct {
	Rest []byte
	Err  error
}

// Fail marks the bytes as malformed.
func (r *Reader) Fail() { r.Rest, r.Err = nil, ErrMalformed }

// Uint reads what binary.AppendUvarint wrote.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.Rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.Rest = r.Rest[n:]
	return v
}

// Int reads what binary.AppendVarint wrote.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Count reads the number of things that follow, each of which takes at least a byte.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Next reads n bytes, without copying them.
func (r *Reader) Next(n int) []byte {
	if n > len(r.Rest) {
		r.Fail()
		return make([]byte, n)
	}
	p := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return p
}

// Bytes reads what AppendString wrote, without copying it.
func (r *Reader) Bytes() []byte { return r.Next(r.Count()) }

// Text reads what AppendString wrote.
func (r *Reader) Text() string { return string(r.Bytes()) }
