package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/duestream/duestream/integration/bench/measure"
)

type options struct {
	count, rounds, growthRounds int
	scale                       measure.Scale
	timeout                     time.Duration
	against, profile            string
	systems                     *regexp.Regexp
	scenarios                   []*measure.Scenario
	withMail                    bool
}

func parseOptions() (options, error) {
	var o options
	flag.IntVar(&o.count, "count", 50_000, "messages in each throughput scenario")
	flag.IntVar(&o.rounds, "rounds", 3, "runs of each scenario, of which the median is shown")
	flag.IntVar(&o.growthRounds, "growth-rounds", 0, "runs of each growth scenario (default: as -rounds)")
	flag.DurationVar(&o.timeout, "timeout", 10*time.Minute, "how long one run of a scenario may take, as when a message is lost")
	flag.StringVar(&o.against, "against", "", "also measure duestream as it was at this `commit`")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of the working tree's duestream to this `file`")
	scale := flag.Float64("scale", 1, "multiplies the size of the scenarios that do not go by -count, for a quick trial")
	systems := flag.String("systems", "", "run only the systems that match this `regexp`")
	scenarios := flag.String("scenarios", "", "run only the scenarios that match this `regexp`")
	flag.Usage = usage
	flag.Parse()

	systemFilter, systemErr := regexp.Compile(*systems)
	scenarioFilter, scenarioErr := regexp.Compile(*scenarios)
	if err := errors.Join(systemErr, scenarioErr); err != nil {
		return o, err
	}
	o.systems, o.scale, o.growthRounds = systemFilter, measure.Scale(*scale), cmp.Or(o.growthRounds, o.rounds)
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag: see -help", flag.Arg(0))
	case o.count < 1000 || o.count > 10_000_000:
		return o, errors.New("-count must be from 1000 to 10000000")
	case o.rounds < 1 || o.growthRounds < 1:
		return o, errors.New("-rounds and -growth-rounds must be at least 1")
	case !(o.scale >= 0.01 && o.scale <= 10):
		return o, errors.New("-scale must be from 0.01 to 10")
	}
	for _, scenario := range measure.Scenarios {
		if scenarioFilter.MatchString(scenario.Name) {
			o.scenarios = append(o.scenarios, scenario)
		}
	}
	o.withMail = scenarioFilter.MatchString("mail")
	return o, nil
}

func usage() {
	out := flag.CommandLine.Output()
	fmt.Fprintln(out, "Flags:")
	flag.PrintDefaults()
	fmt.Fprintln(out, "\nSystems:")
	for _, c := range allColumns("COMMIT") {
		fmt.Fprintf(out, "  %s\n", c.name)
	}
	fmt.Fprintln(out, "\nScenarios, and their rows:")
	for _, scenario := range measure.Scenarios {
		var works []string
		for _, r := range rows {
			if r.scenario == scenario {
				works = append(works, r.work)
			}
		}
		for _, r := range growthRows {
			if r.scenario == scenario {
				works = append(works, r.label(1))
			}
		}
		fmt.Fprintf(out, "  %-20s%s\n", scenario.Name, strings.Join(works, "\n"+strings.Repeat(" ", 22)))
	}
	fmt.Fprintf(out, "  %-20s%s\n", "mail", "mail reminders")
}
