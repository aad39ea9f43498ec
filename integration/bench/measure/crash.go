package measure

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"time"
)

// crash kills a consumer in the middle of a message, and times how soon another runs it.
func (t *trial) crash(ctx context.Context) error {
	if _, err := t.system.send(ctx, load{Count: 1, Callers: 1, Batch: 1}); err != nil {
		return err
	}
	self, selfErr := os.Executable()
	job, jobErr := json.Marshal(Job{System: t.System, Addr: t.Addr, Timeout: t.Timeout, Victim: true})
	if err := errors.Join(selfErr, jobErr); err != nil {
		return err
	}
	lines, victim, err := startAndScan(exec.CommandContext(ctx, self, string(job)))
	if err != nil {
		return err
	}
	running := lines.Scan()
	victim.kill()
	if !running {
		return errors.New("the victim never got its message")
	}
	killed := time.Now()
	calls, err := t.drain(ctx, work{Count: 1, Handlers: 10})
	if err != nil {
		return err
	}
	t.figures[Recovery] = time.UnixMicro(calls[0].At).Sub(killed).Seconds()
	return nil
}
