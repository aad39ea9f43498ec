// Package wheel is a hierarchical timing wheel. Time is a count of ticks that the caller advances,
// so the wheel has no clock and no goroutine, and skips over the ticks at which nothing is due.
package wheel

import "math/bits"

// Each level covers six more bits of a time, and eleven cover all of them, so no delay is too long.
const (
	slotBits = 6
	slots    = 1 << slotBits
	levels   = 11
)

// Wheel holds one time for each key. The zero value is empty, at tick 0.
//
// A timer lies at the level of the highest six-bit digit in which its time differs from now, in the
// slot that is that digit. When now reaches a slot, its timers fire or drop to a lower level.
type Wheel[K comparable] struct {
	now      uint64
	timers   map[K]*timer[K]
	slots    [levels][slots]*timer[K] // each the head of a ring, oldest first
	occupied [levels]uint64           // a bit for each slot that has timers
}

type timer[K comparable] struct {
	key         K
	at          uint64
	level, slot int
	prev, next  *timer[K]
}

// Set gives a key its time, in place of any that it had. A time in the past counts as now.
func (w *Wheel[K]) Set(key K, at uint64) {
	t, ok := w.timers[key]
	if ok {
		w.unlink(t)
	} else {
		if w.timers == nil {
			w.timers = map[K]*timer[K]{}
		}
		t = &timer[K]{key: key}
		w.timers[key] = t
	}
	t.at = max(at, w.now)
	w.link(t)
}

// Remove forgets a key, if the wheel has it.
func (w *Wheel[K]) Remove(key K) {
	if t, ok := w.timers[key]; ok {
		w.unlink(t)
		delete(w.timers, key)
	}
}

// Next returns the tick at which to call Advance, or false if the wheel is empty. It is never after
// the earliest timer, and is before it only when that has a level to drop.
func (w *Wheel[K]) Next() (at uint64, ok bool) {
	_, _, at, ok = w.firstSlot()
	return at, ok
}

// Advance moves the wheel to a tick, and removes and returns the keys due by then, earliest first.
func (w *Wheel[K]) Advance(to uint64) []K {
	var due []K
	for {
		level, slot, at, ok := w.firstSlot()
		if !ok || at > to {
			w.now = max(w.now, to)
			return due
		}
		w.now = at
		for t := w.slots[level][slot]; t != nil; t = w.slots[level][slot] {
			w.unlink(t)
			if level > 0 {
				w.link(t)
				continue
			}
			delete(w.timers, t.key)
			due = append(due, t.key)
		}
	}
}

// firstSlot finds the slot that now reaches first. All of a level comes before the next level.
func (w *Wheel[K]) firstSlot() (level, slot int, at uint64, ok bool) {
	for level, occupied := range w.occupied {
		if occupied != 0 {
			slot, shift := bits.TrailingZeros64(occupied), level*slotBits
			turn := w.now >> shift &^ (slots - 1)
			return level, slot, (turn | uint64(slot)) << shift, true //nolint:gosec // A slot is below 64.
		}
	}
	return 0, 0, 0, false
}

func (w *Wheel[K]) link(t *timer[K]) {
	t.level = (bits.Len64(t.at^w.now|1) - 1) / slotBits
	t.slot = int(t.at >> (t.level * slotBits) & (slots - 1))
	head := w.slots[t.level][t.slot]
	if head == nil {
		t.prev, t.next = t, t
		w.slots[t.level][t.slot] = t
		w.occupied[t.level] |= 1 << t.slot
		return
	}
	t.prev, t.next = head.prev, head
	head.prev.next, head.prev = t, t
}

func (w *Wheel[K]) unlink(t *timer[K]) {
	head := &w.slots[t.level][t.slot]
	if t.next == t {
		*head = nil
		w.occupied[t.level] &^= 1 << t.slot
		return
	}
	t.prev.next, t.next.prev = t.next, t.prev
	if *head == t {
		*head = t.next
	}
}
