// Trial runs one scenario once on one system, and prints its figures. The benchmark builds it against
// each version of duestream, and passes it a measure.Job as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"runtime/pprof"

	"github.com/duestream/duestream/integration/bench/measure"
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal("trial: ", err)
	}
}

func run(ctx context.Context) error {
	if len(os.Args) != 2 {
		return errors.New("this is a part of the benchmark: run task bench")
	}
	var job measure.Job
	if err := json.Unmarshal([]byte(os.Args[1]), &job); err != nil {
		return err
	}
	if job.Profile != "" {
		file, err := os.Create(job.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	figures, err := measure.Run(ctx, job)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(figures)
}
