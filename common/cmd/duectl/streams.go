package main

import (
	"context"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/cmd/duectl/internal/streams"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/common/service/cli/render"
	"github.com/duestream/duestream/common/service/input/units"
)

func streamsCommand() *cliapp.Command {
	s := streamsOptions{match: "*", limit: 10, tail: 10}
	return &cliapp.Command{
		Name: "streams", Summary: "inspect any Redis stream, and only read",
		Usage: "[--match PATTERN | STREAM [--group NAME] [--limit N] | STREAM [--tail N] [--follow]]",
		Details: "Alone, it lists the streams of every namespace and program. With a stream's name, it shows that one's\n" +
			"groups, consumers and pending entries, or else its last entries. A name may have the escapes that the\n" +
			"list shows, such as \\xff.",
		Examples: []string{"duectl streams --match 'events:*'", "duectl streams events:paid --group billing", "duectl streams events:paid --tail 5 --follow"},
		Flags: []cli.Flag{
			nonEmptyFlag(&s.match, "match", "list only those whose name fits `PATTERN`, with * ? and [ ]"),
			nonEmptyFlag(&s.group, "group", "show only the group `NAME`"),
			cliapp.Flag(&s.limit, "limit", "show `N` pending entries of each group at most, or all if 0 (default: 10)", units.ParseCount),
			cliapp.Flag(&s.tail, "tail", "print the last `N` entries (default with --follow: 10)", units.ParseCount),
			cliapp.Switch(&s.follow, "follow", "print entries as they are added, until Ctrl-C"),
		},
		MaxArgs: 1, Connect: true, Run: s.run,
	}
}

type streamsOptions struct {
	match, group string
	limit, tail  int
	follow       bool
}

func (s *streamsOptions) run(ctx context.Context, env *cliapp.Env) error {
	tails, describes := s.follow || env.IsSet("tail"), slices.ContainsFunc([]string{"group", "limit"}, env.IsSet)
	switch named := len(env.Args) > 0; {
	case !named && (tails || describes):
		return cliapp.Usagef("name a stream: --group, --limit, --tail and --follow are about one")
	case !named:
		return s.list(ctx, env)
	case env.IsSet("match"):
		return cliapp.Usagef("--match is for the list, and cannot go with a stream's name")
	case tails && describes:
		return cliapp.Usagef("--group and --limit cannot go with --tail or --follow")
	}
	stream, err := streams.Open(ctx, env.RDB, env.Args[0])
	if err != nil {
		return err
	}
	if tails {
		return s.printEntries(ctx, env, stream)
	}
	detail, err := stream.Describe(ctx, s.group, s.limit)
	if err != nil {
		return err
	}
	return env.Print(detail)
}

func (s *streamsOptions) list(ctx context.Context, env *cliapp.Env) error {
	list, failure := streams.Scan(ctx, env.RDB, s.match)
	if !env.JSON {
		return printPartial(env, list, failure)
	}
	for i := range list {
		if err := render.WriteJSON(os.Stdout, &list[i]); err != nil {
			return err
		}
	}
	if failure != nil {
		return incomplete(failure)
	}
	return nil
}

func (s *streamsOptions) printEntries(ctx context.Context, env *cliapp.Env, stream streams.Stream) error {
	show := func(entry streams.Entry) error { return env.Print(entry) }
	last, err := stream.Tail(ctx, s.tail, show)
	if err != nil || !s.follow {
		return err
	}
	return stream.Follow(ctx, last, env.Log, show)
}
