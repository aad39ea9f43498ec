package integration

import (
	"flag"
	"testing"

	"github.com/duestream/duestream/integration/faults"
)

var faultSeed = flag.Uint64("faults.seed", 1, "the seed of the fault harness's load and choices")

func faultConfig(setUp faults.SetUp) faults.Config {
	return faults.Config{SetUp: setUp, Binaries: binaries, Env: []string{raceOptions}, Seed: *faultSeed, Rate: 300}
}

func TestThePromisesHoldThroughEachFault(t *testing.T) {
	t.Parallel()
	for _, fault := range faults.All {
		t.Run(fault.Name, func(t *testing.T) {
			t.Parallel()
			rig := faults.New(t, faultConfig(fault.SetUps[0]))
			rig.Inject(fault)
			tally := rig.Verify()
			t.Logf("\n%s", &tally)
		})
	}
}
