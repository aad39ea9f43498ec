package measure

import "context"

// These scenarios send messages that have no key and are due at once, as fast as they go.

func (t *trial) plainOneCaller(ctx context.Context) error {
	if err := t.sendTimed(ctx, SendRate, load{Count: t.Count, Callers: 1, Batch: 1}); err != nil {
		return err
	}
	_, err := t.drain(ctx, work{Count: t.Count, Handlers: 100})
	return err
}

func (t *trial) plainManyCallers(ctx context.Context) error {
	if err := t.sendTimed(ctx, SendRate, load{Count: t.Count, Callers: 64, Batch: 1}); err != nil {
		return err
	}
	w := work{Count: t.Count, Handlers: 10}
	if t.System == Raw { // It has no handlers to run short of.
		_, err := t.drain(ctx, w)
		return err
	}
	return t.drainTimed(ctx, DrainRate, w)
}

func (t *trial) plainBatches(ctx context.Context) error {
	err := t.weigh(ctx, func() error {
		return t.sendTimed(ctx, SendRate, load{Count: t.Count, Callers: 1, Batch: batchSize})
	})
	if err != nil {
		return err
	}
	return t.drainTimed(ctx, DrainRate, work{Count: t.Count, Handlers: 100})
}
