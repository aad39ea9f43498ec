package mq

import "sync"

// workers run jobs on goroutines that are kept, since growing a new one's stack, or even switching to
// it, costs more than all else that a quick handler needs. A worker takes job after job from a line,
// and first calls another in case its own blocks, so no job waits for one that is ahead of it.
type workers struct {
	calls   chan struct{} // idle workers wait on it
	emptied chan struct{} // signalled when the last job in the line is taken

	mu     sync.Mutex
	line   []func()
	taken  int  // from the line
	called bool // a worker is on its way to the line
}

func newWorkers() *workers {
	return &workers{calls: make(chan struct{}), emptied: make(chan struct{}, 1)}
}

func (w *workers) do(job func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.line = append(w.line, job)
	w.callOne()
}

func (w *workers) callOne() {
	if w.called {
		return
	}
	w.called = true
	select {
	case w.calls <- struct{}{}:
	default:
		go w.work()
	}
}

func (w *workers) work() {
	for called := true; called; _, called = <-w.calls {
		for job := w.take(true); job != nil; job = w.take(false) {
			job()
		}
	}
}

// take returns nil if the line is empty.
func (w *workers) take(answering bool) (job func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.called = w.called && !answering; len(w.line) == 0 {
		return nil
	}
	job, w.line[w.taken] = w.line[w.taken], nil
	if w.taken++; w.taken < len(w.line) {
		w.callOne()
	} else {
		w.line, w.taken = w.line[:0], 0
		signal(w.emptied)
	}
	return job
}

// awaitStarts returns once every job has started.
func (w *workers) awaitStarts() {
	for {
		w.mu.Lock()
		waiting := len(w.line)
		w.mu.Unlock()
		if waiting == 0 {
			return
		}
		<-w.emptied
	}
}

// dismiss ends each worker when it is next idle. No job may follow.
func (w *workers) dismiss() {
	w.awaitStarts()
	close(w.calls)
}
