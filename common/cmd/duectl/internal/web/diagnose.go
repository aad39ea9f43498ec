package web

import (
	"fmt"
	"time"

	"github.com/duestream/duestream/common/mq"
)

type severity int

const (
	healthy severity = iota
	warning
	fault
)

// String is its class in the style sheet.
func (s severity) String() string { return [...]string{"ok", "warning", "fault"}[s] }

// The titles of the problems that the overview treats specially.
const (
	noReaper    = "No reaper"
	deadLetters = "Dead letters"
)

// A problem is a reason why a queue needs a person.
type problem struct {
	Severity     severity
	Queue, Title string
	Detail       string
	// Command and Link, if set, are the way to mend it or to learn more.
	Command string
	Link    choice
	Causes  causes
}

// longWait is how long a message may be due before that is worth a look.
const longWait = time.Minute

// diagnose lists a queue's problems, the worst first.
func (s *server) diagnose(q *mq.QueueStats) []problem {
	var faults, warnings []problem
	add := func(p problem) {
		if p.Queue = q.Queue; p.Severity == fault {
			faults = append(faults, p)
		} else {
			warnings = append(warnings, p)
		}
	}
	see := func(state mq.State) choice {
		return choice{Label: "See them", URL: link("/messages", "queue", q.Queue, "state", string(state))}
	}
	if q.ShardsDown > 0 {
		add(problem{Severity: fault, Title: "Shards down", Detail: fmt.Sprintf(
			"%d of %d shards do not answer, and are left out of its figures. Bring the node back, or promote its replica.", q.ShardsDown, q.Config.Shards)})
	}
	switch {
	case !q.ReaperAlive:
		add(problem{Severity: fault, Title: noReaper, Detail: reaperSilence(q), Command: "reaper run"})
	case q.Overdue > longWait:
		add(problem{Severity: warning, Title: "Reaper behind", Link: see(mq.Scheduled), Detail: fmt.Sprintf(
			"A scheduled message has been due for %s. Unless a flood is coming due, read the reaper's log.", brief(q.Overdue))})
	}
	switch {
	case q.Config.Paused:
		paused := problem{Severity: warning, Title: "Paused", Detail: "Nothing starts until it is resumed. " + waiting(q)}
		if !s.ReadOnly {
			paused.Link = choice{Label: "Resume…", URL: link("/resume", "queue", q.Queue)}
		}
		add(paused)
	case q.Consumers == 0 && q.Ready+q.Running > 0:
		add(problem{Severity: fault, Title: "No consumer", Detail: waiting(q), Command: "consumer run --queue " + q.Queue + " …"})
	case q.Consumers == 0 && q.Scheduled > 0:
		add(problem{Severity: warning, Title: "No consumer", Detail: waiting(q), Command: "consumer run --queue " + q.Queue + " …"})
	case q.OldestReady > longWait:
		add(problem{Severity: warning, Title: "Old backlog", Detail: waiting(q) + " " + bottleneck(q), Link: choice{
			Label: "Consumers", URL: link("/consumers", "queue", q.Queue),
		}})
	}
	if q.Rates.Failed > 0 && q.Rates.Handled == 0 {
		failing := problem{Severity: fault, Title: "Failing", Link: see(mq.Scheduled), Detail: "Every recent attempt has failed. The messages show their last errors."}
		if q.Scheduled == 0 {
			failing.Link = see(mq.Dead)
		}
		add(failing)
	}
	if capacity := int64(q.Config.Capacity); capacity > 0 && q.Scheduled+q.Ready+q.Running >= capacity {
		add(problem{
			Severity: fault, Title: "Full", Command: "duectl set --queue " + q.Queue + " --capacity N",
			Detail: fmt.Sprintf("It is at its capacity of %s, so senders wait or are refused.", grouped(capacity)),
		})
	}
	if q.Dead > 0 {
		add(problem{Severity: warning, Title: deadLetters, Link: see(mq.Dead), Detail: counted(q.Dead, "message") + " will not run unless redriven."})
	}
	return append(faults, warnings...)
}

const withoutReaper = "Nothing comes due, is retried or is taken back."

func reaperSilence(q *mq.QueueStats) string {
	if q.TendedAt.IsZero() {
		return "None has tended it yet. " + withoutReaper
	}
	return "None has tended it for " + brief(q.At.Sub(q.TendedAt)) + ". " + withoutReaper
}

func waiting(q *mq.QueueStats) string {
	switch {
	case q.Ready > 0:
		return fmt.Sprintf("%s ready; the oldest has waited %s.", counted(q.Ready, "message"), brief(q.OldestReady))
	case q.Running > 0 && q.Consumers == 0:
		return counted(q.Running, "message") + " held by a consumer that has gone."
	case q.Scheduled > 0:
		return counted(q.Scheduled, "message") + " scheduled, and none ready yet."
	}
	return "No message is waiting."
}

func bottleneck(q *mq.QueueStats) string {
	switch rate := q.Config.Rate; {
	case rate.Count > 0:
		return fmt.Sprintf("Its rate is limited to %d in %s.", rate.Count, brief(rate.Per))
	case q.Rates.Handled == 0:
		return "Its consumers have finished nothing lately: look at what is running."
	}
	return fmt.Sprintf("Its consumers handle %s a second: add more, or raise their concurrency.", compact(q.Rates.Handled))
}
