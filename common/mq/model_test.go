package mq

import (
	"slices"
	"time"
)

// The model is the state machine as docs/concepts.md tells it, with none of its storage.

const modelBackoff = 40 * time.Millisecond

type modelMessage struct {
	Info
	shard       int
	maxAttempts int
	dedupeFor   time.Duration
	lost        int
	parked      bool // as a successor
}

type model struct {
	config   QueueConfig
	now      func() time.Time
	messages []*modelMessage
	done     map[string]modelHold // by key
}

type modelHold struct {
	id   string
	ends time.Time
}

func (m *model) after(delay time.Duration) time.Time {
	if delay == 0 {
		return m.now()
	}
	return m.now().Add(delay + time.Millisecond)
}

func (m *model) where(match func(*modelMessage) bool) []*modelMessage {
	return slices.DeleteFunc(slices.Clone(m.messages), func(message *modelMessage) bool { return !match(message) })
}

func (m *model) first(match func(*modelMessage) bool) *modelMessage {
	if i := slices.IndexFunc(m.messages, match); i >= 0 {
		return m.messages[i]
	}
	return nil
}

func (m *model) byID(id string) *modelMessage {
	return m.first(func(message *modelMessage) bool { return message.ID == id })
}

func (m *model) holderOf(key string) *modelMessage {
	return m.first(func(message *modelMessage) bool {
		return key != "" && message.Key == key && message.State != Dead && !message.parked
	})
}

func (m *model) successorOf(message *modelMessage) *modelMessage {
	return m.first(func(other *modelMessage) bool {
		return message.State == Running && other.parked && other.Key == message.Key
	})
}

func (m *model) find(ref Ref) *modelMessage {
	if ref.Key != "" {
		return m.holderOf(ref.Key)
	}
	return m.byID(ref.ID)
}

func (m *model) hasRoom(shard int) bool {
	share := (m.config.Capacity + m.config.Shards - 1 - shard) / m.config.Shards
	live := m.where(func(message *modelMessage) bool { return message.shard == shard && message.State != Dead })
	return m.config.Capacity == 0 || len(live) < max(share, 1)
}

func (m *model) place(message *modelMessage) {
	message.State, message.Consumer, message.parked = Ready, "", false
	if message.DueAt.After(m.now()) {
		message.State = Scheduled
	}
	delete(m.done, message.Key)
}

// release starts the successor, if there is one, of a message whose attempt is over.
func (m *model) release(message *modelMessage) (replaced bool) {
	successor := m.successorOf(message)
	if successor != nil {
		m.place(successor)
	}
	return successor != nil
}

func (m *model) remove(message *modelMessage) {
	m.messages = slices.DeleteFunc(m.messages, func(other *modelMessage) bool { return other == message })
}

func (m *model) bury(message *modelMessage, reason Reason) {
	m.release(message)
	message.State, message.Consumer, message.Reason, message.DiedAt, message.parked = Dead, "", reason, m.now(), false
	message.Attempt--
}

// send returns the outcome, which is empty if there is no room, and the message that has the key.
func (m *model) send(message *modelMessage, conflict Conflict, hasRoom bool) (Outcome, string) {
	current := m.holderOf(message.Key)
	displaced := current
	if current != nil && current.State == Running {
		displaced = m.successorOf(current)
	}
	hold, held := m.done[message.Key]
	switch {
	case conflict == Keep && displaced != nil:
		return Duplicate, displaced.ID
	case conflict == Keep && current != nil:
		return Duplicate, current.ID
	case conflict == Keep && held && hold.ends.After(m.now()):
		return Duplicate, hold.id
	case displaced == nil && !hasRoom:
		return "", ""
	}
	m.remove(displaced)
	m.messages = append(m.messages, message)
	if m.place(message); current == nil {
		return Created, message.ID
	}
	if current.State == Running {
		message.State, message.parked = Scheduled, true
	}
	return Replaced, message.ID
}

func (m *model) cancel(message *modelMessage) {
	m.remove(m.successorOf(message))
	m.remove(message)
}

func (m *model) reschedule(message *modelMessage, due time.Time) {
	if message.DueAt = due; !message.parked {
		m.place(message)
	}
}

func (m *model) handled(message *modelMessage) {
	if !m.release(message) && message.dedupeFor > 0 {
		m.done[message.Key] = modelHold{message.ID, m.after(message.dedupeFor)}
	}
	m.remove(message)
}

func (m *model) runAgain(message *modelMessage, due time.Time) {
	if m.release(message) {
		m.remove(message)
		return
	}
	message.DueAt = due
	m.place(message)
}

func (m *model) failed(message *modelMessage, cause string, delay time.Duration) {
	message.LastError = cause
	if message.Attempt++; message.Attempt > message.maxAttempts {
		m.bury(message, OutOfAttempts)
	} else {
		m.runAgain(message, m.after(delay))
	}
}

func (m *model) rejected(message *modelMessage, cause string) {
	message.LastError = cause
	message.Attempt++
	m.bury(message, Rejected)
}

func (m *model) lostLease(message *modelMessage) {
	delay := modelBackoff
	if message.lost++; message.lost == 1 {
		delay = 0
	}
	m.failed(message, "lease lost: its consumer died, stalled or overran the timeout", delay)
}

func (m *model) redrive(message *modelMessage) RedriveResult {
	if m.holderOf(message.Key) != nil {
		return RedriveResult{KeyLive: 1}
	}
	if !m.hasRoom(message.shard) {
		return RedriveResult{Full: 1}
	}
	message.Attempt, message.lost, message.Reason, message.DiedAt, message.DueAt = 1, 0, "", time.Time{}, m.now()
	m.place(message)
	return RedriveResult{Redriven: 1}
}

// tend does what a reaper does with the passing of time.
func (m *model) tend() {
	for _, message := range m.messages {
		if message.State == Scheduled && !message.parked {
			m.place(message)
		}
	}
}
