package faults

import (
	"regexp"
	"time"
)

// loseReplies loses each kind of reply that follows a change, and hits those calls.
func (r *Rig) loseReplies() (hits int) {
	lose := func(among []*process, replies ...*regexp.Regexp) {
		for _, reply := range replies {
			for range 2 {
				r.intercept(reply, func(*process) bool { return false }, among...)
				hits++
			}
		}
	}
	lose(r.producers, plainReceipt, keyedReceipt, cancelReceipt)
	lose(r.consumers, entriesRead, resultsTaken, acksTaken)
	lose(r.reapers, outboxRead, forwardTaken)
	return hits
}

// cutConnections parts every process from Redis, and hits the sends that fail.
func (r *Rig) cutConnections() int {
	gate, _ := r.hold(r.consumers...)
	before := r.ledger.now()
	// The reapers go first and come back last, since one with a link would rightly end leases.
	order := append(append(append([]*process{}, r.reapers...), r.producers...), r.consumers...)
	for _, p := range order {
		p.link.Stop()
	}
	gate.open()
	r.awaitFailedSends(before)
	time.Sleep(r.between(0, lease))
	for i := range order {
		r.must(order[len(order)-1-i].link.Start())
	}
	return r.awaitFailedSends(before)
}

// delayLinks hits the sends that are accepted meanwhile, if one of its own is as slow as it must be.
func (r *Rig) delayLinks() int {
	latency := r.between(20*time.Millisecond, 60*time.Millisecond)
	for _, p := range r.processes {
		defer r.delay(p.link, latency)()
	}
	before := r.ledger.now()
	probe := r.load.offer(r.tb.Context(), r.ledger.open(plan{sort: plain, queue: workQueue}))[0]
	if probe.answered.Sub(probe.asked) < latency-2*time.Millisecond {
		return 0
	}
	r.awaitFlow()
	return r.ledger.now().accepted - before.accepted
}
