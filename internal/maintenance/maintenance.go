// Package maintenance is the registry of types. It brings in the whole engine, so a function that talks to
// no catalog does not import it.
package maintenance

import (
	"icetender/internal/chain"
	"icetender/internal/lake"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/manifestrewrite"
	"icetender/internal/maintenance/orphan"
	"icetender/internal/ownership"
	"icetender/internal/policy"
)

// Types are the types, in the order of a chain.
func Types(owners *ownership.Index) []chain.Type[*lake.Table] {
	return []chain.Type[*lake.Table]{compaction.New(), manifestrewrite.New(), expiry.New(owners), orphan.New(owners)}
}

// Specs are the halves of the types that configuration needs.
func Specs() (specs []policy.Spec) {
	for _, t := range Types(nil) {
		specs = append(specs, t.Spec())
	}
	return specs
}
