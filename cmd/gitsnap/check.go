package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"gitsnap/bridge"
	"gitsnap/internal/launch"
)

func checkCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("check", "Verify the cache against its object ids, and repair it", "if damage is left",
		"gitsnap check", "gitsnap check --cachedir /srv/salt/cache --sock-dir /run/salt/master")
	var place launch.Options
	cmd.Flags().StringVar(&place.CacheDir, "cachedir", "", "read no config, and take this `DIR` for Salt's cachedir")
	cmd.Flags().StringVar(&place.SockDir, "sock-dir", "", "read no config, and take this `DIR` for Salt's sock_dir")
	cmd.Flags().StringVar(&place.ClusterMember, "cluster-member", "", "with those two, the `NAME` of a master in a cluster: \"HOSTNAME INTERFACE\"")
	must(errors.Join(cmd.MarkFlagDirname("cachedir"), cmd.MarkFlagDirname("sock-dir")))
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if place != (launch.Options{}) && i.configDir != "" {
			return errors.New("give either the config as -c, or the cache as --cachedir and --sock-dir")
		}
		return nil
	})
	cmd.RunE = func(*cobra.Command, []string) error {
		if place == (launch.Options{}) {
			if err := ask(i, bridge.OpCheck, nil, printChecked); !errors.Is(err, errNoSalt) || i.configDir != "" {
				return err
			}
		}
		place.CacheDir, place.SockDir = cmp.Or(place.CacheDir, "/var/cache/salt/master"), cmp.Or(place.SockDir, "/var/run/salt/master")
		place.Version = version
		i.find = func(context.Context, *progress) (target, error) {
			socket, err := launch.OfCache(place)
			return target{Socket: socket, hasNoConfig: true}, err
		}
		return ask(i, bridge.OpCheck, nil, printChecked)
	}
	return cmd
}

func printChecked(s *screen, checked bridge.Checked) {
	if !s.isTerminal {
		listChecked(s, checked)
		return
	}
	var rows [][]cell
	for key, found := range sorted(checked.Stores) {
		rows = append(rows, plain(key, cmp.Or(found.URL, "-"), strconv.Itoa(found.Packs), strconv.Itoa(found.Objects), strconv.Itoa(found.Files)))
	}
	s.headedTable(rows, "STORE", "URL", "PACKS", "OBJECTS", "FILES")
	for key, found := range sorted(checked.Stores) {
		s.notes(yellow, key+" repaired", found.Repaired)
		s.notes(red, key+" DAMAGED", found.Damaged)
	}
	s.gap()
	s.emit(s.paint(coloured(checked.Result)))
}

// listChecked writes the lines that scripts read.
func listChecked(s *screen, checked bridge.Checked) {
	for key, found := range sorted(checked.Stores) {
		s.line(fmt.Sprintf("%s %s: %d objects in %d packs, %d extracted files", key, found.URL, found.Objects, found.Packs, found.Files))
		for _, what := range found.Repaired {
			s.line("  repaired: " + what)
		}
		for _, what := range found.Damaged {
			s.line("  DAMAGED: " + what)
		}
	}
	s.line(checked.Result)
}
