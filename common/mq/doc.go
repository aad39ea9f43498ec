// Package mq is a message pipeline on Redis Streams for work that is due now, later or again.
//
// A [Client] sends messages, and moves or cancels them by key. A [Consumer] runs a [Handler] for
// each message that is ready. A [Reaper] makes scheduled messages ready when they are due, and takes
// back those whose consumer died; at least one must run, in any process. An [Inspector] reads queues
// and revives dead letters.
//
// Delivery is at least once, and never early by Redis's clock. Any number of each part may run, and
// any of them may be killed at any instant.
package mq
