package submit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Process is the folder of one spark-submit. All that is known of it is in files there, so any process can ask.
//
// A shell waits for it and records its exit status. Both inherit a file lock, which tells whether
// they are alive even after a reboot, when their process ids may be another's.
type Process string

func (p Process) file(name string) string { return filepath.Join(string(p), name) }

// Log is the file that holds the job's output.
func (p Process) Log() string { return p.file("log") }

// Start runs command in dir, or in the working directory, unless it was started before.
// It calls ended if this process outlives it.
func (p Process) Start(dir string, command, env []string, ended func()) error {
	lock, err := os.OpenFile(p.file("lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if free, err := tryLock(lock, true); err != nil || !free {
		return err
	}
	log, err := os.OpenFile(p.Log(), os.O_CREATE|os.O_EXCL|os.O_WRONLY|os.O_APPEND, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	// The shell ends by killing its process group, to stop whatever spark-submit has left behind,
	// such as the runner of a killed JVM.
	const script = `status=$1; shift; "$@"; echo $? >"$status"; kill -KILL 0`
	shell := exec.Command("/bin/sh", append([]string{"-c", script, "spark-job", p.file("status")}, command...)...)
	shell.Dir, shell.Env, shell.Stdout, shell.Stderr, shell.ExtraFiles = dir, env, log, log, []*os.File{lock}
	inOwnGroup(shell)
	if err := shell.Start(); err != nil {
		return errors.Join(err, os.Remove(p.Log()))
	}
	err = os.WriteFile(p.file("group"), []byte(strconv.Itoa(shell.Process.Pid)), 0o600)
	_ = lock.Close()
	go func() {
		_ = shell.Wait() // the outcome is in the folder
		p.awaitEnd()
		ended()
	}()
	return err
}

func (p Process) awaitEnd() {
	if lock, err := os.Open(p.file("lock")); err == nil {
		waitForLock(lock)
		_ = lock.Close()
	}
}

// Running reports whether the job is alive.
func (p Process) Running() (bool, error) {
	lock, err := os.Open(p.file("lock"))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = lock.Close() }()
	free, err := tryLock(lock, false)
	return !free, err
}

// Stop kills a running job, and records why.
func (p Process) Stop(why string) error {
	if running, err := p.Running(); err != nil || !running {
		return err
	}
	text, err := os.ReadFile(p.file("group"))
	if err != nil {
		return err
	}
	group, err := strconv.Atoi(string(text))
	if err != nil || group <= 1 {
		return fmt.Errorf("the Spark job cannot be stopped, because %s does not hold a process group id", p.file("group"))
	}
	return errors.Join(os.WriteFile(p.file("stopped"), []byte(why), 0o600), killGroup(group))
}

// Failure says why a job that has ended did not succeed, or returns "".
func (p Process) Failure() string {
	text, _ := os.ReadFile(p.file("status"))
	status := strings.TrimSpace(string(text))
	if status == "0" {
		return ""
	}
	if why, err := os.ReadFile(p.file("stopped")); err == nil {
		return string(why)
	}
	if status == "" {
		return "spark-submit was killed"
	}
	return fmt.Sprintf("spark-submit exited with status %s: %s", status, cmp.Or(p.lastError(), "it printed nothing"))
}

var (
	errorLine = regexp.MustCompile(`(?m)^(icetender: |(Caused by: |Exception in thread \S+ )?[\w.$]*(Error|Exception)\b).*`)
	lastLine  = regexp.MustCompile(`.*$`)
)

// lastError picks the line of the log's end that is most likely the cause.
func (p Process) lastError() string {
	const tailBytes = 64 << 10
	log, err := os.Open(p.Log())
	if err != nil {
		return err.Error()
	}
	defer func() { _ = log.Close() }()
	_, _ = log.Seek(-tailBytes, io.SeekEnd) // a shorter log is read whole
	tail, _ := io.ReadAll(log)
	line := lastLine.Find(bytes.TrimSpace(tail))
	if lines := errorLine.FindAll(tail, -1); lines != nil {
		line = lines[len(lines)-1]
	}
	return fmt.Sprintf("%.500s", line)
}
