// Package plugins is the contract between the gateway and its inputs and sinks, built in or not.
//
// A plugin is a config type with two methods. Validate does no I/O and reports every problem, each
// as "key: what is wrong, and the mend", joined with errors.Join. Open returns something connected;
// its context bounds only the opening. After any error the gateway closes what was opened and opens
// another, with backoff. A plugin therefore has no retries, failover, filters or rate limits.
//
// An [Input] hands [Bulletin] values to an [Intake], which returns once they are synced to disk.
// A [Sink] gets them back as [Envelope] values, and answers for each. A receiver's input hands
// [Message] values, which already have envelopes, to a [MessageIntake].
//
// The package imports only the standard library.
package plugins
