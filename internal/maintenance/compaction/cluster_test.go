package compaction

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"testing"

	"icetender/internal/engine/spark"
	"icetender/internal/engine/spark/task"
	"icetender/internal/maintenance"
	"icetender/internal/model/policy"
	"icetender/internal/testkit/tabletest"
)

// cluster does in this process what Spark and the driver's script do with tasks. It has no procedures.
type cluster struct {
	spark.NoDriver
	t *testing.T
	// before may change each task, shuffled the parcels of each range, and reported each task's reports.
	before   func(*task.Task)
	shuffled func(parcels [][][]byte)
	reported func(task.Task, []task.Report) []task.Report
	// twice has every task run a second time, as speculation does, and the first report thrown away.
	twice bool

	mu  sync.Mutex
	ran map[task.Kind]int
}

func newCluster(t *testing.T) *cluster { return &cluster{t: t, ran: map[task.Kind]int{}} }

func (*cluster) Width(context.Context) (int, error) { return 4, nil }

func (c *cluster) Run(ctx context.Context, stage spark.Stage) (reports [][]byte, err error) {
	parcels := make([][][]byte, stage.Ranges)
	for _, work := range stage.Tasks {
		report, err := c.attempt(ctx, stage.Access, work, nil, parcels)
		if reports = append(reports, report); err != nil {
			return nil, err
		}
	}
	if c.shuffled != nil && stage.Ranges > 0 {
		c.shuffled(parcels)
	}
	for i, some := range parcels {
		slices.Reverse(some)
		report, err := c.attempt(ctx, stage.Access, stage.Collect, some, nil)
		if reports = slices.Insert(reports, i, report); err != nil {
			return nil, err
		}
	}
	return reports, nil
}

func (c *cluster) attempt(ctx context.Context, access, work []byte, received [][]byte, sent [][][]byte) ([]byte, error) {
	var parsed task.Task
	must(0, json.Unmarshal(work, &parsed))
	c.mu.Lock()
	c.ran[parsed.Kind]++
	c.mu.Unlock()
	if c.before != nil {
		c.before(&parsed)
	}
	frames := append([][]byte{access, must(json.Marshal(parsed))}, received...)
	var out bytes.Buffer
	err := serve(ctx, c.t, frames, &out)
	if c.twice && err == nil {
		out.Reset()
		err = serve(ctx, c.t, frames, &out)
	}
	for err == nil {
		key, body, err := task.ReadFrame(&out)
		if err != nil || key == task.Last && c.reported == nil {
			return body, err
		} else if key == task.Last {
			var reports []task.Report
			must(0, json.Unmarshal(body, &reports))
			return json.Marshal(c.reported(parsed, reports))
		}
		sent[key] = append(sent[key], body)
	}
	return nil, err
}

// serve runs a task whose input stays open until it has ended.
func serve(ctx context.Context, t *testing.T, frames [][]byte, out io.Writer) error {
	var in bytes.Buffer
	for _, body := range frames {
		must(0, task.WriteFrame(&in, 0, body))
	}
	must(0, task.WriteFrame(&in, task.Last))
	rest, end := io.Pipe()
	defer end.Close()
	return task.Serve(ctx, task.Share{Cores: 1, Scratch: t.TempDir()}, io.MultiReader(&in, rest), out)
}

func (c *cluster) plan(tb *tabletest.Table, options policy.Options, adjust ...func(*input)) recommendation {
	return must(tb.Plan(New(), options, slices.Insert(adjust, 0, func(in *input) { in.Executor = spark.Executor{}.Capabilities() })...))
}

func (c *cluster) work(tb *tabletest.Table, r recommendation) (maintenance.Result, error) {
	job := tb.Job()
	job.Executor = spark.NewExecutor(c)
	return tb.Work(r, job)
}

// compact is the function of that name, on the cluster.
func (c *cluster) compact(tb *tabletest.Table, options policy.Options, adjust ...func(*input)) maintenance.Result {
	c.t.Helper()
	before := tb.Read()
	result := must(c.work(tb, c.plan(tb, options, adjust...)))
	if after := tb.Read(); !slices.Equal(before, after) {
		c.t.Fatalf("the rows changed, from %d to %d", len(before), len(after))
	}
	if again := c.plan(tb, options, adjust...); again.Action != nil || result.Left != nil || len(result.Snapshots) == 0 {
		c.t.Errorf("the run %s and left %v, and a second one finds: %s", result.Summary, result.Left, again.Reason.Text)
	}
	if !c.twice {
		wantNoLitter(c.t, tb)
	}
	return result
}
