package runner

import (
	"context"

	"icetender/internal/maintenance"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// Engines is what a job has to work with.
type Engines struct {
	// Spark is the session, inside a Spark job.
	Spark maintenance.Spark
	// NoSpark says why the run cannot be handed to a Spark job. It is empty if it can.
	NoSpark string
	// NativeMaxBytes, unless 0, is the most that one native plan rewrites.
	NativeMaxBytes int64
}

// chosen is a recommendation with the engine that it was made for.
type chosen[T maintenance.Table] struct {
	maintenance.Recommendation[T]
	engine policy.Engine
	why    string
}

// choose asks the type for a plan, and settles which engine it is for. It returns with the plan open.
func (s *step[T]) choose(ctx context.Context, kind maintenance.Type[T], in maintenance.Input[T]) (c chosen[T], err error) {
	wanted, engines := s.planned.Engine, s.Engines
	ask := func(engine policy.Engine, maxBytes int64, why string) (chosen[T], error) {
		c.Close()
		in.Engine, in.MaxBytes = engine, maxBytes
		rec, err := kind.Recommend(ctx, in)
		return chosen[T]{rec, engine, why}, err
	}
	if wanted == policy.Spark || engines.Spark != nil && wanted != policy.Native {
		why := "the policy asks for Spark"
		if wanted != policy.Spark {
			why = "the run is in a Spark job"
		}
		if c, err = ask(policy.Spark, 0, why); err != nil || c.Plan == nil {
			return c, err
		}
		if !c.SparkCan {
			c.engine, c.why = policy.Native, "this work is always done in Go"
		} else if engines.Spark == nil && engines.NoSpark != "" {
			return c, outcome.Refuse("no-spark", "%s, but the policy asks for Spark and %s", c.Reason.Text, engines.NoSpark)
		}
		return c, nil
	}

	if c, err = ask(policy.Native, 0, "the policy asks for the native engine"); err != nil || c.Plan == nil {
		return c, err
	}
	limit, limited := s.nativeLimit()
	switch large := c.SparkCan && limit > 0 && c.Bytes > limit; {
	case c.NeedsSpark != nil && s.barred() != "":
		return c, outcome.Refuse(c.NeedsSpark.Code, "%s; that needs Spark, and %s", c.NeedsSpark.Text, s.barred())
	case c.NeedsSpark != nil:
		c.engine, c.why = policy.Spark, c.NeedsSpark.Text
	case large && s.barred() == "":
		c.engine, c.why = policy.Spark, "the plan's "+units.FormatSize(c.Bytes)+" are past "+limited
	case large:
		return ask(policy.Native, limit, "in slices: the plan's "+units.FormatSize(c.Bytes)+" are past "+limited+", and "+s.barred())
	case wanted != policy.Native && !c.SparkCan:
		c.why = "this work is always done in Go"
	case wanted != policy.Native && limit > 0:
		c.why = "the plan's " + units.FormatSize(c.Bytes) + " are within " + limited
	case wanted != policy.Native:
		c.why = "no limit is set on native plans"
	}
	return c, nil
}

// barred says why this step cannot be handed to Spark, or returns "".
func (s *step[T]) barred() string {
	if s.planned.Engine == policy.Native {
		return "the policy asks for the native engine"
	}
	return s.Engines.NoSpark
}

// nativeLimit is the most that the native engine may take on, and how to name it.
func (s *step[T]) nativeLimit() (int64, string) {
	limit, smaller := s.Engines.NativeMaxBytes, s.Memory.MaxBytes
	if smaller > 0 && s.Run.Task.Path != run.Manual && (limit == 0 || smaller < limit) {
		return smaller, units.FormatSize(smaller) + ", half of the plan on which the last worker died"
	}
	return limit, "the native limit of " + units.FormatSize(limit)
}
