// Bench measures duestream, asynq, BullMQ and raw stream commands on one Redis, in one run.
// docs/performance.md gives the method and the current figures.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/process/redisserver"
)

var (
	count        = flag.Int("count", 50_000, "messages in each throughput scenario")
	rounds       = flag.Int("rounds", 3, "runs of each scenario, of which the median is shown")
	scale        = flag.Float64("scale", 1, "multiplies the timers, queues and messages of the growth scenarios, for a quick trial")
	onlySystems  = flag.String("systems", "", "run only the systems that match this `regexp`")
	onlyScenario = flag.String("scenarios", "", "run only the scenarios that match this `regexp`")
	profile      = flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	victim       = flag.String("victim", "", "used by the crash scenario: `system,address` to take a message from and hang")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context) error {
	if name, addr, ok := strings.Cut(*victim, ","); ok {
		return hang(ctx, name, addr)
	}
	systemFilter, systemErr := regexp.Compile(*onlySystems)
	scenarioFilter, scenarioErr := regexp.Compile(*onlyScenario)
	if err := errors.Join(systemErr, scenarioErr); err != nil {
		return err
	}
	if *count < 1000 || *rounds < 1 {
		return errors.New("-count must be at least 1000, and -rounds at least 1")
	}
	if !(*scale >= 0.01 && *scale <= 10) {
		return errors.New("-scale must be from 0.01 to 10")
	}

	rdb, stopRedis, err := startRedis(ctx)
	if err != nil {
		return err
	}
	defer stopRedis()

	b := &bench{rdb: rdb, results: results{}}
	if b.folder, err = buildBinaries(ctx); err != nil {
		return err
	}
	defer os.RemoveAll(b.folder) //nolint:errcheck // It is among the temporary files.
	var absent []string
	for _, system := range allSystems(rdb.Options().Addr) {
		if !systemFilter.MatchString(system.name()) {
			continue
		}
		if installable, ok := system.(interface{ install(context.Context) error }); ok {
			if err := installable.install(ctx); err != nil {
				absent = append(absent, fmt.Sprintf("%s is absent: %v", system.name(), err))
				continue
			}
		}
		b.systems = append(b.systems, system)
	}

	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	chosen := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !scenarioFilter.MatchString(s.name) })
	if err := b.runAll(ctx, chosen); err != nil {
		return err
	}
	if scenarioFilter.MatchString("crash") {
		if err := b.crash(ctx); err != nil {
			return err
		}
	}
	if len(b.results) > 0 {
		b.report(ctx, os.Stdout, absent)
	}
	if scenarioFilter.MatchString("mail") {
		if err := b.mail(ctx, os.Stdout); err != nil {
			return err
		}
	}
	return b.growth(ctx, os.Stdout, scenarioFilter)
}

func startRedis(ctx context.Context) (rdb *redis.Client, stop func(), err error) {
	binary := cmp.Or(os.Getenv("DUESTREAM_TEST_REDIS_SERVER"), redisserver.Find())
	if binary == "" {
		return nil, nil, errors.New("there is no redis-server or valkey-server on PATH")
	}
	server, err := redisserver.Start(ctx, binary, os.TempDir(), 0)
	if err != nil {
		return nil, nil, err
	}
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr})
	return rdb, func() {
		rdb.Close()
		server.Close()
	}, nil
}
