package worker

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"gitsnap/internal/config"
	"gitsnap/internal/git"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/process"
)

// loan is what a worker has of the daemon's secrets, for as long as it works for one source.
type loan struct {
	Variables []string
	Tokens    transport.AppTokens
}

var (
	lend = define("Lend", func(s *Service, _ git.Objects, lent loan) (bool, error) {
		s.client.UseTokens(lent.Tokens)
		for _, variable := range lent.Variables {
			name, value, _ := strings.Cut(variable, "=")
			s.variables = append(s.variables, name)
			if err := os.Setenv(name, value); err != nil {
				return false, err
			}
		}
		return true, nil
	})
	collect = define("Collect", func(s *Service, _ git.Objects, _ bool) (loan, error) { return loan{Tokens: s.client.Tokens()}, nil })
)

// appTokens keeps each GitHub App's tokens, which outlive the workers that get them.
type appTokens struct {
	mu    sync.Mutex
	byApp map[config.GitHubApp]transport.AppTokens
}

func (all *appTokens) of(app config.GitHubApp) transport.AppTokens {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.byApp[app], func(_ string, token transport.AppToken) bool { return !token.IsFresh() })
	return maps.Clone(all.byApp[app])
}

// update takes only what a worker has changed, since another may have renewed the rest meanwhile.
func (all *appTokens) update(app config.GitHubApp, lent, returned transport.AppTokens) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for repository, token := range returned {
		if token.Value == lent[repository].Value {
			continue
		}
		if all.byApp[app] == nil {
			all.byApp[app] = transport.AppTokens{}
		}
		all.byApp[app][repository] = token
	}
}

func splitEnvironment() (inEffect, withheld []string) { return process.SplitWithheld(os.Environ()) }

// withLoan lets a worker reach a source's servers during use.
func (p *Pool) withLoan(ctx context.Context, worker *Process, source config.Source, use func(*Process) error) error {
	app, names := source.Secrets.App, source.Secrets.PassEnv
	if app.ID == "" && names == "" {
		return use(worker)
	}
	_, withheld := splitEnvironment()
	lent := loan{slices.DeleteFunc(withheld, func(variable string) bool { return !names.Takes(variable) }), p.tokens.of(app)}
	if _, err := lend.Call(ctx, worker, git.Packs{}, lent); err != nil {
		return err
	}
	err := use(worker)
	if app.ID != "" {
		returned, _ := collect.Call(ctx, worker, git.Packs{}, true) // one that has died costs a new token
		p.tokens.update(app, lent.Tokens, returned.Tokens)
	}
	return err
}

// AloneFor is Alone for work with a source's servers.
func (op Op[In, Out]) AloneFor(ctx context.Context, p *Pool, source config.Source, packs git.Packs, args In) (value Out, err error) {
	worker, err := start(p.socketDir, p.log)
	if err != nil {
		return value, err
	}
	defer worker.kill()
	err = p.withLoan(ctx, worker, source, func(worker *Process) (err error) {
		value, err = op.Call(ctx, worker, packs, args)
		return err
	})
	return value, err
}
