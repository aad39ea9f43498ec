package consume

import (
	"context"
	"errors"
	"testing"

	"github.com/duestream/duestream/common/internal/errkind"
)

func TestALazyContextEndsAsAnEagerOneDoes(t *testing.T) {
	t.Parallel()
	type key struct{}
	errParent := errors.New("the parent ended")
	// Each letter is a step: Look at it, Cancel it, cancel it Again, end its Parent.
	for _, steps := range []string{"", "L", "C", "P", "LC", "CL", "LP", "CA", "CLA", "CP", "PC", "LPC", "LCP", "PLC"} {
		parent, endParent := context.WithCancelCause(context.WithValue(t.Context(), key{}, "value"))
		eager, cancel := context.WithCancelCause(parent)
		lazy := &lazyContext{parent: parent}
		for _, step := range steps {
			switch step {
			case 'L':
				lazy.Done()
			case 'P':
				endParent(errParent)
			default:
				cause := map[rune]error{'C': errkind.ErrCancelled, 'A': errkind.ErrShutdown}[step]
				cancel(cause)
				lazy.cancel(cause)
			}
		}
		child, cancelChild := context.WithCancel(lazy)
		for _, got := range []context.Context{lazy, child} {
			if !errors.Is(got.Err(), eager.Err()) || !errors.Is(context.Cause(got), context.Cause(eager)) || got.Value(key{}) != "value" {
				t.Errorf("after %q: %v for %v, want %v for %v", steps, got.Err(), context.Cause(got), eager.Err(), context.Cause(eager))
			}
		}
		cancelChild()
		cancel(nil)
		endParent(nil)
	}
}
