package mq

// workers run jobs on goroutines that are kept, since growing a new one's stack costs more than all
// else that a quick handler needs. There come to be as many as have been busy at once.
type workers struct{ jobs chan func() }

func (w workers) do(job func()) {
	select {
	case w.jobs <- job:
	default:
		go w.work(job)
	}
}

func (w workers) work(job func()) {
	for ; job != nil; job = <-w.jobs {
		job()
	}
}

// dismiss ends each worker when it is next idle. No job may follow.
func (w workers) dismiss() { close(w.jobs) }
