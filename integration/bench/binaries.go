package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/duestream/duestream/common/process/child"
	"github.com/duestream/duestream/common/process/redisserver"
)

// These scenarios run the built binaries, which the peers have no match for.

func buildBinaries(ctx context.Context) (folder string, err error) {
	if folder, err = os.MkdirTemp("", "duestream-bench-"); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", folder, "./producer", "./consumer", "./reaper")
	build.Dir, build.Stderr = "../..", os.Stderr
	return folder, build.Run()
}

func (b *bench) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, filepath.Join(b.folder, program), append(args, "--redis", "redis://"+b.rdb.Options().Addr)...)
}

// serve starts a producer, and returns its URL once it answers.
func (b *bench) serve(ctx context.Context, args ...string) (*child.Process, string, error) {
	port, err := redisserver.FreePort(ctx, 0)
	if err != nil {
		return nil, "", err
	}
	address := "127.0.0.1:" + strconv.Itoa(port)
	producer, err := child.Start(b.command(ctx, "producer", append([]string{"serve", "--listen", address}, args...)...))
	if err != nil {
		return nil, "", err
	}
	for post(ctx, http.DefaultClient, "http://"+address+"/v1/batch", []byte("[]")) != nil {
		select {
		case <-producer.Done():
			return nil, "", fmt.Errorf("the producer exited: %w", producer.Wait())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return producer, "http://" + address, nil
}

func post(ctx context.Context, client *http.Client, url string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode/100 != 2 {
		return errors.New(response.Status)
	}
	return err
}

func (t *trial) httpIntake(ctx context.Context) error {
	producer, url, err := t.serve(ctx)
	if err != nil {
		return err
	}
	defer producer.Kill()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	defer client.CloseIdleConnections()

	took, err := load{Count: *count, Callers: 64, Batch: 1}.each(ctx, func(ctx context.Context, i, _ int) error {
		return post(ctx, client, url+"/v1/queues/"+queueName+"/messages", body(i))
	})
	if t.record(httpSingles, float64(*count)/took.Seconds()); err != nil {
		return err
	}
	took, err = load{Count: *count, Callers: 2, Batch: batchSize}.each(ctx, func(ctx context.Context, from, to int) error {
		var batch []byte
		for i := from; i < to; i++ {
			batch = fmt.Appendf(batch, `,{"queue":%q,"body":"%s"}`, queueName, body(*count+i))
		}
		batch[0] = '['
		return post(ctx, client, url+"/v1/batch", append(batch, ']'))
	})
	if t.record(httpBatches, float64(*count)/took.Seconds()); err != nil {
		return err
	}
	_, err = t.drain(ctx, 100, 2**count, func() {})
	return err
}

func (t *trial) importFile(ctx context.Context) error {
	const rows = 1_000_000
	file, err := os.Create(filepath.Join(t.folder, "rows.csv"))
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	fmt.Fprintln(out, "body")
	for i := range rows {
		fmt.Fprintf(out, "%s\n", body(i))
	}
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		return err
	}

	cmd, start := t.command(ctx, "producer", "import", "--queue", queueName, file.Name()), time.Now()
	cmd.Stderr = os.Stderr
	importer, err := child.Start(cmd)
	if err != nil {
		return err
	}
	peak := peakMemory(ctx, cmd.Process.Pid, importer.Done())
	t.record(importRate, rows/time.Since(start).Seconds())
	if t.record(importMemory, peak/1e6); importer.Wait() != nil || peak == 0 {
		return errors.Join(errors.New("the import failed, or ps could not weigh it"), importer.Wait())
	}
	_, err = t.drain(ctx, 100, rows, func() {})
	return err
}

// peakMemory samples, since on Linux a child's own record of its peak starts from its parent's.
func peakMemory(ctx context.Context, pid int, done <-chan struct{}) (peak float64) {
	for {
		select {
		case <-done:
			return peak
		case <-time.After(250 * time.Millisecond):
		}
		output, _ := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output() // It may have just ended.
		kibibytes, _ := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
		peak = max(peak, kibibytes*1024)
	}
}
