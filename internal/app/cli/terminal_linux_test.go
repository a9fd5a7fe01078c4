package cli_test

import (
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"icetender/internal/testkit/testbed"
)

const columns = 80

// terminal opens a pseudo-terminal, and copies what is written to it to screen until it is closed.
func (p *project) terminal(screen io.Writer) *os.File {
	p.Helper()
	outer, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	p.must(err)
	p.Cleanup(func() { _ = outer.Close() })
	fd := int(outer.Fd())
	p.must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	p.must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	p.must(err)
	inner, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	p.must(err)
	p.Cleanup(func() { _ = inner.Close() })
	go func() { _, _ = io.Copy(screen, outer) }()
	return inner
}

func TestLongReasonsWrapToTheTerminal(t *testing.T) {
	p := newProject(t, "orders")
	inspecting := p.command("inspect", orders)
	inspecting.cmd.Stdout = p.terminal(&inspecting.out)
	t.Setenv("NO_COLOR", "1")
	p.must(inspecting.cmd.Run())
	testbed.Eventually(t, "the last row", func() bool { return strings.Contains(inspecting.out.String(), "orphan-cleanup") })
	for line := range strings.SplitSeq(inspecting.out.String(), "\r\n") {
		if len([]rune(line)) > columns || strings.Contains(line, "\x1b") {
			t.Errorf("the terminal got %q", line)
		}
	}
}

func TestATerminalGetsAProgressBarAndAPipeNone(t *testing.T) {
	p := newProject(t, "orders")
	g := p.behindGate()
	running := p.command("run")
	running.cmd.Stderr = p.terminal(&running.err)
	p.must(running.cmd.Start())
	testbed.Eventually(t, "a bar", func() bool { return strings.Contains(running.err.String(), "░ "+orders) })
	g.open()
	if p.mentions(running.exits(0).out.String(), "18 → 3"); strings.ContainsAny(running.out.String(), "\x1b░") {
		t.Errorf("the pipe got %q", &running.out)
	}
	testbed.Eventually(t, "the bar to be erased", func() bool { return strings.HasSuffix(running.err.String(), "\x1b[J") })
}

func TestVerifyShowsABar(t *testing.T) {
	p := newProject(t, "orders")
	g := p.behindGate()
	verifying := p.command("verify", "demo")
	verifying.cmd.Stderr = p.terminal(&verifying.err)
	p.must(verifying.cmd.Start())
	testbed.Eventually(t, "a bar", func() bool { return strings.Contains(verifying.err.String(), "░ "+orders) })
	g.open()
	p.mentions(verifying.exits(0).out.String(), "is sound")
}
