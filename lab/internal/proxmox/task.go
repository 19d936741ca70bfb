package proxmox

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// task is work that goes on after its call has been answered.
type task struct {
	UPID       string `json:"upid"`
	Node       string `json:"node"`
	Type       string `json:"type"`
	Status     string `json:"status"`
	ExitStatus string `json:"exitstatus,omitempty"`
}

// fork answers at once with a task's id. Only the task tells of a failure. work runs with the cluster's lock.
func (r *request) fork(kind, subject string, work func() error) (any, error) {
	user, _, _ := strings.Cut(r.token, "=")
	id := fmt.Sprintf("UPID:%s:%08X:00000001:%08X:%s:%s:%s:", r.node.name, len(r.tasks)+1, time.Now().Unix(), kind, subject, user)
	t := &task{UPID: id, Node: r.node.name, Type: kind, Status: "running"}
	r.tasks[id] = t
	go func() {
		defer r.lock()()
		outcome := "OK"
		if err := work(); err != nil {
			outcome = strings.ReplaceAll(err.Error(), "\n", "; ")
		}
		t.Status, t.ExitStatus = "stopped", outcome
		r.logf("task %s %s: %s", kind, subject, outcome)
	}()
	return id, nil
}

func (r *request) task() (task, error) {
	if t := r.tasks[r.http.PathValue("upid")]; t != nil && t.Node == r.node.name {
		return *t, nil
	}
	return task{}, badParameter("upid", "no such task")
}

func (r *request) taskStatus() (any, error) { return r.task() }

func (r *request) taskLog() (any, error) {
	type line struct {
		Number int    `json:"n"`
		Text   string `json:"t"`
	}
	t, err := r.task()
	text := "TASK ERROR: " + t.ExitStatus
	if t.ExitStatus == "" || t.ExitStatus == "OK" {
		text = "TASK " + cmp.Or(t.ExitStatus, "RUNNING")
	}
	return []line{{1, text}}, err
}

// stopTask leaves the task to end by itself, which none here takes long to do.
func (r *request) stopTask() (any, error) {
	_, err := r.task()
	return nil, err
}
