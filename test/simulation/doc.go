// Package simulation tests the real control plane and chain against a model of everything around them:
// a store, queues, a catalog, a cluster and a virtual clock. Scenario tests script the model; the seeded
// simulation injects faults into it and checks what must always hold.
package simulation
