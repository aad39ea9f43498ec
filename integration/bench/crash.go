package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"
)

// crash kills a consumer in the middle of a message, and times how soon another runs it. It is
// nearly all waiting, so it runs once, and on all the systems at the same time.
func (b *bench) crash(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, scenarioTimeout)
	defer cancel()
	if err := b.rdb.FlushAll(ctx).Err(); err != nil {
		return err
	}
	log.Print("crash")
	var trials errgroup.Group
	seconds := make([]float64, len(b.systems))
	for i, system := range b.systems {
		if isQueue(system) {
			trials.Go(func() (err error) {
				seconds[i], err = (&trial{bench: b, system: system}).crash(ctx)
				return err
			})
		}
	}
	err := trials.Wait()
	for i, system := range b.systems {
		if isQueue(system) {
			b.results.add(recovery, system.name(), seconds[i])
		}
	}
	return err
}

func (t *trial) crash(ctx context.Context) (seconds float64, err error) {
	if _, err := t.system.send(ctx, load{Count: 1, Callers: 1, Batch: 1}); err != nil {
		return 0, err
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	lines, process, err := startAndScan(exec.CommandContext(ctx, self, "-victim", t.system.name()+","+t.rdb.Options().Addr))
	if err != nil {
		return 0, err
	}
	running := lines.Scan()
	_ = process.Kill() // It reports having been killed.
	if !running {
		return 0, fmt.Errorf("the %s victim never got its message", t.system.name())
	}
	killed := time.Now()
	calls, err := t.drain(ctx, 10, 1, func() {})
	if err != nil {
		return 0, err
	}
	return time.UnixMicro(calls[0].At).Sub(killed).Seconds(), nil
}

// hang is the victim: a consumer that expects no messages hangs in the first that it gets.
func hang(ctx context.Context, name, addr string) error {
	for _, system := range allSystems(addr) {
		if system.name() == name {
			_, err := system.consume(ctx, 10, 0, func() {})
			return err
		}
	}
	return errors.New("there is no system " + name)
}
