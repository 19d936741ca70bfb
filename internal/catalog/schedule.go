package catalog

import (
	"github.com/robfig/cron/v3"

	"coldstart/internal/yamltext"
)

type cronJobSpec struct {
	Schedule          string `yaml:"schedule"`
	TimeZone          string `yaml:"timeZone"`
	ConcurrencyPolicy string `yaml:"concurrencyPolicy"`
	JobTemplate       struct {
		Spec jobSpec `yaml:"spec"`
	} `yaml:"jobTemplate"`
}

func (a *app) validateSchedule() {
	for _, key := range []string{"replicas", "probes", "ports"} {
		if a.Schedule != "" && a.Has(key) {
			a.Errorf(key, "applies only to a server, and schedule makes this app a job; remove one of them")
		}
	}
}

// checkSchedule uses the parser that Kubernetes does.
func (s stack) checkSchedule(a *app) {
	text := yamltext.Resolve(a.Schedule, s.vars)
	if _, err := cron.ParseStandard(text); a.Schedule != "" && err != nil {
		a.Errorf("schedule", "%q is not a schedule: %v", text, err)
	}
}

func (a *app) cronJob() object {
	pod := a.pod()
	// A failed try keeps its pod, and so its log.
	pod.RestartPolicy = "Never"
	// Two runs at once could not share a volume.
	spec := cronJobSpec{Schedule: asString(a.Schedule), TimeZone: "Etc/UTC", ConcurrencyPolicy: "Forbid"}
	spec.JobTemplate.Spec = jobSpec{BackoffLimit: 2, Template: podTemplate{metadata{Labels: a.selector().with(a.policyLabels())}, pod}}
	return a.object("batch/v1", "CronJob", a.Name, spec)
}
