// Package plugins tests third-party plugins from the outside: the built binary with plugins that
// misbehave, the two examples, and the sink that docs/plugins.md teaches.
package plugins
