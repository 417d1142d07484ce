// Package process answers questions about other processes, from /proc.
package process

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Process is one process. Its start time tells it from a later one with the same id.
type Process struct {
	PID int
	// Stopped says that a signal had stopped it when it was found.
	Stopped bool
	parent  int
	started string
}

// Find returns the running process with this id. A zombie is not running.
func Find(pid int) (Process, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Process{}, false
	}
	// The fields of proc_pid_stat(5) that follow the name, which may hold anything.
	const state, parent, startTime = 0, 1, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime || fields[state] == "Z" || fields[state] == "X" {
		return Process{}, false
	}
	parentPID, _ := strconv.Atoi(fields[parent])
	return Process{PID: pid, Stopped: fields[state] == "T", parent: parentPID, started: fields[startTime]}, true
}

// Running reports whether p has not ended yet.
func (p Process) Running() bool {
	now, running := Find(p.PID)
	return running && now.started == p.started
}

// Descends reports whether pid is ancestor or one of its descendants.
func Descends(pid, ancestor int) bool {
	for pid > 0 && pid != ancestor {
		current, _ := Find(pid)
		pid = current.parent
	}
	return pid > 0
}

// Command is a process and its command line.
type Command struct {
	PID, UID int
	Args     []string
}

// WithVerb returns the processes whose first argument is verb.
func WithVerb(verb string) (commands []Command) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		line, _ := os.ReadFile(dir + "/cmdline") // it may have ended
		args := strings.Split(string(line), "\x00")
		var owner syscall.Stat_t
		if len(args) > 1 && args[1] == verb && syscall.Stat(dir, &owner) == nil {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			commands = append(commands, Command{pid, int(owner.Uid), args})
		}
	}
	return commands
}

// Holders returns the processes that have a file open, and whose first argument is verb.
func Holders(path, verb string) []int {
	file, err := os.Stat(path)
	if err != nil {
		return nil
	}
	var holders []int
	for _, command := range WithVerb(verb) {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", command.PID))
		if slices.ContainsFunc(descriptors, func(descriptor string) bool {
			open, err := os.Stat(descriptor)
			return err == nil && os.SameFile(file, open)
		}) {
			holders = append(holders, command.PID)
		}
	}
	return holders
}
