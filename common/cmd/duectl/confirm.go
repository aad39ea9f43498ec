package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/common/service/cli/render"
)

// confirm asks on the terminal, and refuses where there is none.
func confirm(ctx context.Context, action string) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stderr.Fd())) {
		return cliapp.Usagef("add --yes to %s", action)
	}
	fmt.Fprintf(os.Stderr, "Really %s? [y/N] ", render.Text(action))
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is no.
		answered <- answer
	}()
	var answer string
	select {
	case answer = <-answered:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(os.Stderr)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}
