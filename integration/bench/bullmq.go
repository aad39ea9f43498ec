package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/duestream/duestream/common/process/child"
)

// bullmq runs bullmq/bullmq.mjs, which does its own timing so that Node's start is left out.
type bullmq struct{ addr string }

const bullmqDir = "bullmq"

func (bullmq) name() string { return "BullMQ" }

func (bullmq) install(ctx context.Context) error {
	npm := exec.CommandContext(ctx, "npm", "install", "--no-package-lock", "--no-audit", "--no-fund")
	npm.Dir = bullmqDir
	if output, err := npm.CombinedOutput(); err != nil {
		return fmt.Errorf("npm install: %w %s", err, bytes.TrimSpace(output))
	}
	return nil
}

type bullmqRequest struct {
	Addr     string `json:"addr"`
	Send     *load  `json:"send,omitempty"`
	Handlers int    `json:"handlers"`
	Count    int    `json:"count"`
}

type bullmqResult struct {
	Micros int64  `json:"micros"`
	Calls  []call `json:"calls"`
}

func (b bullmq) send(ctx context.Context, l load) (time.Duration, error) {
	result, err := runNode(ctx, bullmqRequest{Addr: b.addr, Send: &l}, func() {})
	return time.Duration(result.Micros) * time.Microsecond, err
}

func (b bullmq) consume(ctx context.Context, handlers, count int, started func()) ([]call, error) {
	result, err := runNode(ctx, bullmqRequest{Addr: b.addr, Handlers: handlers, Count: count}, started)
	return result.Calls, err
}

// runNode reads the script's lines: "started", "running" in a victim, and last the result.
func runNode(ctx context.Context, request bullmqRequest, started func()) (bullmqResult, error) {
	var result bullmqResult
	argument, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	lines, process, err := startAndScan(exec.CommandContext(ctx, "node", bullmqDir+"/bullmq.mjs", string(argument)))
	if err != nil {
		return result, err
	}
	defer process.Kill()
	for lines.Scan() {
		switch lines.Text() {
		case "started":
			started()
		case "running":
			fmt.Println("running")
		default:
			return result, json.Unmarshal(lines.Bytes(), &result)
		}
	}
	return result, fmt.Errorf("node gave no result: %w", process.Wait())
}

func startAndScan(cmd *exec.Cmd) (*bufio.Scanner, *child.Process, error) {
	output, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer writer.Close()
	cmd.Stdout, cmd.Stderr = writer, os.Stderr
	process, err := child.Start(cmd)
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 1<<30)
	return lines, process, err
}
