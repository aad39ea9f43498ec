package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A cpuMeter tells how much CPU time something has used since the meter was started.
type cpuMeter struct {
	read  func() (time.Duration, error)
	start time.Duration
	err   error
}

func startCPUMeter(read func() (time.Duration, error)) *cpuMeter {
	start, err := read()
	return &cpuMeter{read, start, err}
}

func (m *cpuMeter) seconds() float64 {
	now, err := m.read()
	m.err = errors.Join(m.err, err)
	return (now - m.start).Seconds()
}

func ownCPU() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}

func (b *bench) redisCPU(ctx context.Context) (time.Duration, error) {
	info := b.rdb.InfoMap(ctx, "cpu")
	if err := info.Err(); err != nil {
		return 0, err
	}
	user, userErr := time.ParseDuration(info.Item("CPU", "used_cpu_user") + "s")
	system, systemErr := time.ParseDuration(info.Item("CPU", "used_cpu_sys") + "s")
	return user + system, errors.Join(userErr, systemErr)
}

// procFields are the words that follow a label in a file of /proc.
func (p program) procFields(file, label string) ([]string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, file))
	_, rest, found := strings.Cut(string(text), label)
	if err != nil || !found {
		return nil, errors.Join(fmt.Errorf("process %d has ended", p.pid), err)
	}
	return strings.Fields(rest), nil
}

func (p program) cpu() (time.Duration, error) {
	const tick = 10 * time.Millisecond
	fields, err := p.procFields("stat", ") ")
	if err != nil {
		return 0, err
	}
	user, userErr := strconv.Atoi(fields[11])
	system, systemErr := strconv.Atoi(fields[12])
	return time.Duration(user+system) * tick, errors.Join(userErr, systemErr)
}

// peakMemory is the most bytes that it has had resident.
func (p program) peakMemory() (float64, error) {
	fields, err := p.procFields("status", "VmHWM:")
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseFloat(fields[0], 64)
	return kibibytes * 1024, err
}

// slowLogFloor keeps the log from costing much itself.
const slowLogFloor = time.Millisecond

func (b *bench) resetSlowLog(ctx context.Context) error {
	return errors.Join(
		b.rdb.ConfigSet(ctx, "slowlog-log-slower-than", strconv.FormatInt(slowLogFloor.Microseconds(), 10)).Err(),
		b.rdb.ConfigSet(ctx, "slowlog-max-len", "1000000").Err(),
		b.rdb.Do(ctx, "SLOWLOG", "RESET").Err(),
	)
}

// slowestCommand is the longest that Redis has spent on one since the log was reset, or else the floor.
func (b *bench) slowestCommand(ctx context.Context) (time.Duration, error) {
	entries, err := b.rdb.SlowLogGet(ctx, -1).Result()
	longest := slowLogFloor
	for _, entry := range entries {
		longest = max(longest, entry.Duration)
	}
	return longest, err
}
