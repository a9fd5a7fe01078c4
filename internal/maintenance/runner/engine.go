package runner

import (
	"context"
	"errors"

	"icetender/internal/engine"
	"icetender/internal/maintenance"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Engines says which executors a job can use.
type Engines struct {
	// InSparkJob is set where the runner's Spark executor has a driver.
	InSparkJob bool
	// NoSpark says why the run cannot be handed to a Spark job. It is empty if it can.
	NoSpark string
	// NoSparkAt, unless nil, is NoSpark for a table at a location, and in a Region if one is known.
	NoSparkAt func(location, region string) string
	// NativeMaxBytes, unless 0, is the most that one native plan rewrites.
	NativeMaxBytes int64
}

// chosen is a recommendation with the engine that is to carry it out, and the reason for that engine.
type chosen[T maintenance.Table] struct {
	maintenance.Recommendation[T]
	engine policy.Engine
	why    string
	// notSpark says why Spark could not carry out a plan that was made for the native engine.
	notSpark error
}

const alwaysNative = "only the native engine does this work"

func (r *Runner[T]) executor(kind policy.Engine) engine.Executor {
	if kind == policy.Spark {
		return r.Spark
	}
	return r.Native
}

// ask gets a type's recommendation for one engine. If that engine cannot do the work, unsupported says why.
func (r *Runner[T]) ask(ctx context.Context, kind maintenance.Type[T], in maintenance.Input[T], on policy.Engine) (c chosen[T], unsupported *outcome.Ending, err error) {
	executor := r.executor(on)
	c.engine, in.Executor = on, executor.Capabilities()
	if c.Recommendation, err = kind.Recommend(ctx, in); err != nil || c.Check == nil {
		return c, nil, err
	}
	if err = c.Check(executor); outcome.IsUnsupported(err) {
		unsupported, _ = errors.AsType[*outcome.Ending](err)
		return c, unsupported, nil
	}
	return c, nil, err
}

// askNative plans again without the files that the native engine cannot read, if no other engine would take them and
// there is work without them.
func (r *Runner[T]) askNative(ctx context.Context, kind maintenance.Type[T], in *maintenance.Input[T]) (chosen[T], *outcome.Ending, error) {
	all, unsupported, err := r.ask(ctx, kind, *in, policy.Native)
	if err == nil && all.Check != nil {
		all.notSpark = all.Check(r.Spark)
	}
	if !in.Alone && all.notSpark != nil {
		// A file that the native engine turns out not to support has nowhere else to go.
		all.Release()
		in.Alone = true
		return r.askNative(ctx, kind, in)
	}
	if unsupported == nil || !in.Alone {
		return all, unsupported, err
	}
	in.SkipUnreadable = true
	rest, still, err := r.ask(ctx, kind, *in, policy.Native)
	if err != nil || rest.Action == nil || still != nil {
		rest.Release()
		return all, unsupported, err
	}
	all.Release()
	rest.notSpark = all.notSpark
	return rest, nil, nil
}

// choose asks the type for a plan, and settles which engine it is for. The caller releases the result.
func (s *step[T]) choose(ctx context.Context, kind maintenance.Type[T], in maintenance.Input[T]) (chosen[T], error) {
	if s.planned.Engine == policy.Spark || s.Engines.InSparkJob && s.planned.Engine != policy.Native {
		return s.preferSpark(ctx, kind, in)
	}
	return s.preferNative(ctx, kind, in)
}

func (s *step[T]) preferSpark(ctx context.Context, kind maintenance.Type[T], in maintenance.Input[T]) (chosen[T], error) {
	c, unsupported, err := s.runner.ask(ctx, kind, in, policy.Spark)
	switch {
	case err != nil || c.Action == nil:
	case c.Check == nil:
		c.engine, c.why = policy.Native, alwaysNative
	case unsupported != nil:
		c.Release()
		return s.preferNative(ctx, kind, in)
	case !s.Engines.InSparkJob && s.Engines.NoSpark != "":
		err = outcome.Refuse(outcome.CodeNoSpark, "%s, but the policy asks for Spark and %s", c.Reason.Text, s.Engines.NoSpark)
	case s.planned.Engine == policy.Spark:
		c.why = "the policy asks for Spark"
	default:
		c.why = "the run is in a Spark job"
	}
	return c, err
}

func (s *step[T]) preferNative(ctx context.Context, kind maintenance.Type[T], in maintenance.Input[T]) (chosen[T], error) {
	in.Alone = s.whyNotSpark() != "" || s.Engines.InSparkJob
	c, unsupported, err := s.runner.askNative(ctx, kind, &in)
	if err != nil || c.Action == nil {
		return c, err
	}
	limit, limited := s.nativeLimit()
	size := "the plan's " + units.FormatSize(c.Bytes)
	whyNotSpark := s.whyNotSpark()
	if whyNotSpark == "" && c.notSpark != nil {
		whyNotSpark = c.notSpark.Error()
	}
	whyNotLarge := whyNotSpark
	if whyNotLarge == "" && s.Memory.ShunsSpark(s.now) {
		whyNotLarge = "the last " + units.Count(s.Memory.Unstarted, "Spark job") + " did not start"
	}
	switch large := limit > 0 && c.Bytes > limit && c.Check != nil; {
	case unsupported != nil && whyNotSpark != "":
		err = outcome.Refuse(unsupported.Code, "%s; that needs Spark, and %s", unsupported.Text, whyNotSpark)
	case unsupported != nil:
		c.engine, c.why = policy.Spark, unsupported.Text
	case large && whyNotLarge == "":
		c.engine, c.why = policy.Spark, size+" are over "+limited
	case large:
		c.Release()
		whole := c.Bytes
		in.MaxBytes = limit
		c, _, err = s.runner.ask(ctx, kind, in, policy.Native)
		if c.why = size + " are over " + limited + ", and " + whyNotLarge; c.Bytes < whole {
			c.why += ", so the work is split over several runs"
		}
	case s.planned.Engine == policy.Native:
		c.why = "the policy asks for the native engine"
	case c.Check == nil || c.notSpark != nil:
		c.why = alwaysNative
	case limit > 0:
		c.why = size + " are within " + limited
	default:
		c.why = "no size limit is set for the native engine"
	}
	return c, err
}

// whyNotSpark says why this step cannot be handed to Spark, or returns "".
func (s *step[T]) whyNotSpark() string {
	if s.planned.Engine == policy.Native {
		return "the policy asks for the native engine"
	}
	if s.Engines.NoSpark == "" && s.Engines.NoSparkAt != nil && s.runner.Place != nil {
		return s.Engines.NoSparkAt(s.runner.Place(s.table))
	}
	return s.Engines.NoSpark
}

// nativeLimit returns the most bytes that the native engine may rewrite, and the words for that limit in a reason.
func (s *step[T]) nativeLimit() (int64, string) {
	limit, smaller := s.Engines.NativeMaxBytes, s.Memory.MaxBytes
	if smaller > 0 && s.Run.Task.Trigger != run.Manual && (limit == 0 || smaller < limit) {
		return smaller, "the limit of " + units.FormatSize(smaller) + " (half of what the last worker was rewriting when it died)"
	}
	return limit, "the native limit of " + units.FormatSize(limit)
}
