// Package protocol is plugin.proto in Go. Authors of plugins use package external instead.
package protocol

// This needs protoc, protoc-gen-go and protoc-gen-go-grpc on the PATH.
//go:generate protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. plugin.proto

// Version is the number that a plugin announces in its first line.
const Version = 1
