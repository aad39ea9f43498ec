// Duectl inspects and mends duestream queues, and runs a whole pipeline to try things on.
package main

import (
	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/service/cliapp"
)

func main() {
	cliapp.Main("duectl", "inspect and mend duestream queues",
		upCommand(), webCommand(), statsCommand(), listCommand(), getCommand(), cancelCommand(), rescheduleCommand(), redriveCommand(),
		setCommand(), pauseCommand(), resumeCommand(), applyCommand(),
		schedulesCommand(), scheduleCommand(), unscheduleCommand(), checkpointCommand())
}

func queueFlag(target *string) cli.Flag { return cliapp.Text(target, "queue", "the `QUEUE`") }

func queuesFlag(target *[]string) cli.Flag {
	return cliapp.Func("queue", "show only this `QUEUE`; may be repeated", func(name string) error {
		*target = append(*target, name)
		return nil
	})
}
