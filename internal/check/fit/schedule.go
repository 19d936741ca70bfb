package fit

import (
	"time"

	"github.com/robfig/cron/v3"

	"coldstart/internal/finding"
)

// checkSchedule reads the snapshot schedule with the parser that k3s uses.
func (c *stack) checkSchedule() {
	const key = "etcd.snapshotSchedule"
	text := c.Etcd.SnapshotSchedule
	if schedule, err := cron.ParseStandard(text); err != nil {
		c.report(finding.UnworkableSetting, finding.Error, key, `%q is not a schedule (%v), so no snapshot would be taken; write it like "0 */6 * * *"`, text, err)
	} else if schedule.Next(time.Unix(0, 0)).IsZero() {
		c.report(finding.UnworkableSetting, finding.Error, key, "%q names a day that never comes, so no snapshot would be taken; choose another", text)
	}
}
