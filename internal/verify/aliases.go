package verify

import (
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
)

// Admit is Check.
func (v *Verifier) Admit(tip store.Tip, asker Asker) (store.Ref, error) { return v.Check(tip, asker) }

// AwaitAdmit is AwaitCheck.
func (v *Verifier) AwaitAdmit(tip store.Tip) (store.Ref, error) { return v.AwaitCheck(tip) }

// Readmit is CheckServed.
func (v *Verifier) Readmit(tip store.Tip, wasValidated bool) (store.Ref, error) {
	return v.CheckServed(tip, wasValidated)
}

// Review is CheckTips.
func (v *Verifier) Review(recheck bool) *repo.Attempt { return v.CheckTips(recheck) }

// Failure is Fault.
func (v *Verifier) Failure() error { return v.Fault() }

// FirstVerdicts is Mirror.Ready.
func (v *Verifier) FirstVerdicts(m interface {
	Ready(*Verifier, *repo.Attempt, func()) <-chan struct{}
}, polled *repo.Attempt, checkNamed func()) <-chan struct{} {
	return m.Ready(v, polled, checkNamed)
}
