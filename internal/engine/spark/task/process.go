package task

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"icetender/internal/engine/native"
	"icetender/internal/engine/spill"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/version"
)

// Variable is how the driver's script tells a task's process of its Share.
const Variable = "ICETENDER_SPARK_TASK"

// Share is one task's part of its executor.
type Share struct {
	// Memory is in bytes, and outside the JVM.
	Memory  int64
	Cores   int
	Scratch string
}

// The engine's buffers get two fifths of a task's memory. The rest is for garbage, large pages and Spark's Python worker.
// More than mostBuffers would make nothing quicker.
const (
	leastBuffers = 128 << 20
	mostBuffers  = 704 << 20
)

func (s Share) buffers() int64 { return min(max(s.Memory*2/5, leastBuffers), mostBuffers) }

func (s Share) resources() *native.Resources {
	return native.NewResources(s.buffers(), max(1, s.Cores), &spill.Space{Folder: s.Scratch})
}

// Started reports whether this process is a task.
func Started() bool { return os.Getenv(Variable) != "" }

// Main does a task, and returns the exit status. Any but 0 has Spark try the task again.
func Main() int {
	// The process's output goes to the executor's log, where no secret may be.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	// A task that is stopped must live long enough to remove its files.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	var share Share
	err := json.Unmarshal([]byte(os.Getenv(Variable)), &share)
	if err == nil {
		// The memory is this task's alone, so the collector saves CPU by running seldom until it is nearly full.
		debug.SetGCPercent(300)
		debug.SetMemoryLimit(share.buffers() * 2)
		err = Serve(ctx, share, os.Stdin, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "icetender: a task ended without a report:", err)
		return 1
	}
	return 0
}

var errKilled = errors.New("it was stopped")

// Serve does the task that it reads. An error of the work itself is in the reports. If it cannot deliver those, it
// removes the files that they name, since nobody can then commit them. Once it has, it never touches those files.
func Serve(ctx context.Context, share Share, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	frames := make(chan []byte, 4)
	go func() {
		// The input ends when Spark kills the task or its executor.
		defer cancel()
		for input := bufio.NewReaderSize(in, 1<<16); ; {
			key, body, err := ReadFrame(input)
			if err != nil {
				return
			} else if key == Last {
				close(frames)
				_, _ = io.Copy(io.Discard, input)
				return
			}
			select {
			case frames <- body:
			case <-ctx.Done():
				return
			}
		}
	}()
	w := &worker{executor: native.Executor{Resources: share.resources()}, frames: frames, out: bufio.NewWriterSize(out, 1<<16)}
	var reports []Report
	if err := w.prepare(ctx); err != nil {
		reports = w.refuse(err)
	} else {
		reports = w.work(ctx)
	}
	// The script writes all of the input before it reads anything.
	for _, more := w.next(ctx); more; _, more = w.next(ctx) {
	}
	err := errKilled
	if ctx.Err() == nil {
		err = w.deliver(reports)
	}
	for i := 0; i < len(reports) && err != nil && w.base != nil; i++ {
		storage.Discard(ctx, w.base.Files, reports[i].Result.Paths())
	}
	return err
}

// next reports false after the last frame, or if the task is stopped.
func (w *worker) next(ctx context.Context) (body []byte, more bool) {
	select {
	case body, more = <-w.frames:
	case <-ctx.Done():
	}
	return body, more
}

func (w *worker) prepare(ctx context.Context) (err error) {
	var access Access
	secrets, _ := w.next(ctx)
	work, _ := w.next(ctx)
	// The parser's own error could quote a secret.
	if json.Unmarshal(work, &w.Task) != nil || w.Build != version.String() || json.Unmarshal(secrets, &access) != nil {
		return fmt.Errorf("the executors run icetender %s, and the driver runs %s. Give spark.icetender.executable a build of the driver's release", version.String(), w.Build)
	}
	for variable, value := range access.Env {
		if err := os.Setenv(variable, value); err != nil {
			return err
		}
	}
	if w.base, err = table.Detached(w.Table, access.files(ctx)); err != nil {
		return fmt.Errorf("reading the table's metadata in a task: %w", err)
	}
	return nil
}

func (w *worker) deliver(reports []Report) error {
	body, err := json.Marshal(reports)
	if err == nil {
		err = WriteFrame(w.out, Last, body)
	}
	if err == nil {
		err = w.out.Flush()
	}
	return err
}
