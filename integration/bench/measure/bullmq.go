package measure

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
)

// bullmq runs bullmq/bullmq.mjs, which does its own timing so that Node's start is left out.
type bullmq struct{ addr string }

const bullmqDir = "bullmq"

// InstallBullMQ fetches BullMQ with npm.
func InstallBullMQ(ctx context.Context) error {
	npm := exec.CommandContext(ctx, "npm", "install", "--no-package-lock", "--no-audit", "--no-fund")
	npm.Dir = bullmqDir
	if output, err := npm.CombinedOutput(); err != nil {
		return fmt.Errorf("npm install: %w %s", err, bytes.TrimSpace(output))
	}
	return nil
}

// A bullmqRequest with nothing to send or consume asks for a census.
type bullmqRequest struct {
	Addr    string `json:"addr"`
	Send    *load  `json:"send,omitempty"`
	Consume *work  `json:"consume,omitempty"`
}

type bullmqResult struct {
	Span   span   `json:"span"`
	Calls  []call `json:"calls"`
	Census census `json:"census"`
}

func (b bullmq) send(ctx context.Context, l load) (span, error) {
	result, err := runNode(ctx, bullmqRequest{Addr: b.addr, Send: &l}, func() {})
	return result.Span, err
}

func (b bullmq) consume(ctx context.Context, w work, started func()) ([]call, error) {
	result, err := runNode(ctx, bullmqRequest{Addr: b.addr, Consume: &w}, started)
	return result.Calls, err
}

func (b bullmq) census(ctx context.Context) (census, error) {
	result, err := runNode(ctx, bullmqRequest{Addr: b.addr}, func() {})
	return result.Census, err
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
	defer process.kill()
	for lines.Scan() {
		switch lines.Text() {
		case "started":
			started()
		case "running":
			fmt.Println("running")
		default:
			err := json.Unmarshal(lines.Bytes(), &result)
			return result, err
		}
	}
	return result, fmt.Errorf("node gave no result: %w", process.wait())
}
