// Package process answers questions about other processes, from /proc.
package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Process is one process. Its start time tells it from a later one with the same id.
type Process struct {
	PID     int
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
	return Process{PID: pid, parent: parentPID, started: fields[startTime]}, true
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
