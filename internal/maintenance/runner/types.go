package runner

import (
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/manifests"
	"icetender/internal/maintenance/orphans"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/model/policy"
)

// Types are the types, in the order of a chain.
func Types(owners *ownership.Index) []maintenance.Type[*table.Table] {
	return []maintenance.Type[*table.Table]{compaction.New(), manifests.New(), expiry.New(owners), orphans.New(owners)}
}

// Specs are the halves of the types that configuration needs.
func Specs() (specs []policy.Spec) {
	for _, t := range Types(nil) {
		specs = append(specs, t.Spec())
	}
	return specs
}
