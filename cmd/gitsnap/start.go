package main

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"

	"gitsnap/internal/launch"
)

// exitTryAgain is EX_TEMPFAIL of sysexits.h.
const exitTryAgain = 75

func runStart(args []string) error {
	options := launch.Options{Version: version}
	flags := flag.NewFlagSet("gitsnap start", flag.ExitOnError)
	flags.StringVar(&options.CacheDir, "cachedir", "", "Salt's cachedir")
	flags.StringVar(&options.SockDir, "sock-dir", "", "Salt's sock_dir")
	flags.StringVar(&options.ClusterMember, "cluster-member", "", "the master's id, if it is in a cluster")
	flags.StringVar(&options.PKIDir, "pki-dir", "", "Salt's pki_dir")
	flags.StringVar(&options.ConfFile, "conf-file", "", "the master's config file")
	find := flags.Bool("find", false, "only list the daemons of the masters that run with that file")
	flags.IntVar(&options.MasterPID, "master-pid", 0, "the process that Salt's pidfile names")
	flags.BoolVar(&options.OfMaster, "of-master", false, "the caller belongs to that master, whoever its parent is")
	_ = flags.Parse(args) // exits on an error
	if *find {
		return json.NewEncoder(os.Stdout).Encode(launch.MastersOf(options.ConfFile))
	}
	if !filepath.IsAbs(options.CacheDir) || !filepath.IsAbs(options.SockDir) {
		return errors.New("--cachedir and --sock-dir must be absolute paths")
	}
	result, err := launch.Ensure(options)
	if errors.Is(err, launch.ErrKilled) {
		os.Exit(exitTryAgain)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
