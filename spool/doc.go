// Package spool is a durable log with a queue for each sink and kind. It knows nothing of weather
// or of brokers.
//
// # Model
//
// [Spool.Append] stores records, each once, together with changes to a key-value state, and returns
// when they are synced. A record names the sinks that it is owed to, and takes the next index in
// each one's [Queue]. A queue remembers which indexes it still owes; a [Cursor] reads them, and
// [Spool.Settle] takes them off the queue. Settling reaches the disk a moment later, so a crash repeats
// records but never loses one.
//
// # Files
//
// The log is a series of segments, each a bbolt file of bounded size, and space is freed by
// unlinking one. A segment holds entries that carry their own length and CRC: blocks of records,
// state changes, and a head with every queue's position. A head that has grown large, because owed
// records lie scattered, is seldom saved whole: most commits save only what has been settled since.
// When a segment is finished, its state
// changes and a summary of it are saved in state.db, which is called a checkpoint.
//
// # Parts
//
// Each part guards its own data, and calls only those that come after it in this list.
//
//   - writer makes every change on disk. One goroutine at a time has it.
//   - space has the limits, and says how much room they leave.
//   - segments has the list of segments and their indexes, and reads blocks.
//   - queues has the head, and state has the key-value state.
//   - folder reaches the files, and keeps the record of damage.
//
// # Hazards
//
// bbolt trusts its pages: a damaged one makes it panic, or loop for ever. So bbolt never reopens
// a segment. Each run starts a new one, and older ones are read by searching them for entries,
// which makes salvage the ordinary way of reading rather than a path that seldom runs. state.db is
// reopened, but only after its tree has been checked.
//
// A path can come to lead to another disk at any moment, so every file is reached through the locked
// folder's descriptor. [Spool.Displaced] tells of such a change, and [Spool.TakeOver] moves the backlog.
//
// Nothing here reads the wall clock. Retention goes by [Spool.Age], which only counts time that is
// known to have passed.
//
// Opening and reading write nothing but a marker of the format, so they work on a full disk.
package spool
