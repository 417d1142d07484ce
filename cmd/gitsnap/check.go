package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"

	"gitsnap/bridge"
	"gitsnap/internal/launch"
)

func runCheck(args []string) error {
	options := launch.Options{Version: version}
	flags := flag.NewFlagSet("gitsnap check", flag.ExitOnError)
	flags.StringVar(&options.CacheDir, "cachedir", "/var/cache/salt/master", "Salt's cachedir")
	flags.StringVar(&options.SockDir, "sock-dir", "/var/run/salt/master", "Salt's sock_dir")
	flags.StringVar(&options.ClusterMember, "cluster-member", "", `"HOSTNAME INTERFACE", if the master is in a cluster`)
	asJSON := flags.Bool("json", false, "print what salt-run gitsnap.check returns")
	_ = flags.Parse(args) // exits on an error
	if flags.NArg() > 0 {
		return fmt.Errorf("gitsnap check takes no argument %q. Give a cache as --cachedir", flags.Arg(0))
	}

	client, err := launch.Connect(options)
	if err != nil {
		return err
	}
	defer client.Close()
	checked, err := bridge.Call[bridge.Checked](client, bridge.OpCheck, nil)
	if err != nil {
		return fmt.Errorf("the check did not finish: %w", err)
	}
	if *asJSON {
		err = json.NewEncoder(os.Stdout).Encode(checked)
	} else {
		printChecked(checked)
	}
	if checked.Result == bridge.Damaged {
		return errors.New("the cache has damage that could not be repaired")
	}
	return err
}

func printChecked(checked bridge.Checked) {
	for _, key := range slices.Sorted(maps.Keys(checked.Stores)) {
		found := checked.Stores[key]
		fmt.Printf("%s %s: %d objects in %d packs, %d extracted files\n", key, found.URL, found.Objects, found.Packs, found.Files)
		for _, what := range found.Repaired {
			fmt.Println("  repaired:", what)
		}
		for _, what := range found.Damaged {
			fmt.Println("  DAMAGED:", what)
		}
	}
	fmt.Println(checked.Result)
}
