package kafka

import (
	"bytes"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
)

func codecs() map[string]kgo.ProducerOpt {
	return map[string]kgo.ProducerOpt{
		"snappy": kgo.WithCompressor(framedSnappy{}),
		"lz4":    kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		"zstd":   kgo.ProducerBatchCompression(kgo.ZstdCompression()),
		"gzip":   kgo.ProducerBatchCompression(kgo.GzipCompression()),
		"none":   kgo.ProducerBatchCompression(kgo.NoCompression()),
	}
}

// framedSnappy writes Snappy in pieces of 32 KiB, as Java's client does. A broker can check those one by one
// in a small buffer. The client's own format is a single block, which makes the broker unpack the whole batch.
type framedSnappy struct{}

func (framedSnappy) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	dst.Grow(len(src)/2 + 1024) // what compresses less makes its own room
	return xerial.Encode(dst.AvailableBuffer(), src), kgo.CodecSnappy
}
