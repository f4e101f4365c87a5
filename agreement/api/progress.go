package api

import "slices"

// Progress is one plain word for how an agreement stands. The standard's states do not say whether work has begun, or how it ended.
type Progress string

// The words, in the order in which an agreement may come to them.
const (
	ProgressPending   Progress = "pending" // it waits for a decision, an admin or a market
	ProgressHeld      Progress = "held"
	ProgressBooked    Progress = "booked"
	ProgressRunning   Progress = "running"
	ProgressDone      Progress = "done"
	ProgressFailed    Progress = "failed"
	ProgressSkipped   Progress = "skipped"
	ProgressCancelled Progress = "cancelled"
	ProgressRejected  Progress = "rejected"
)

// ProgressOf works out an agreement's Progress from the rest of its status.
func ProgressOf(s Status) Progress {
	underWay := func(t TaskStatus) bool { return t.State == Ready }
	switch {
	case s.State == Rejected:
		return ProgressRejected
	case s.State == Terminated || s.State.Terminating():
		return ProgressCancelled
	case s.State == Complete && s.Outcome != "":
		return Progress(s.Outcome)
	case s.State == Complete:
		return ProgressDone
	case s.State == Pending && !s.Expires.IsZero() && !s.NeedsApproval:
		return ProgressHeld
	case s.State == Pending:
		return ProgressPending
	case slices.ContainsFunc(s.Tasks, underWay) || s.isBetweenTasks():
		return ProgressRunning
	}
	return ProgressBooked
}

// isBetweenTasks reports whether some tasks are over and others are to come. Of a series, they must be of one date.
func (s Status) isBetweenTasks() bool {
	begun := map[string]bool{} // by date
	for _, t := range s.Tasks {
		if t.State == Completed {
			begun[DateOf(t.Name)] = true
		}
	}
	return len(begun) > 0 && slices.ContainsFunc(s.Tasks, func(t TaskStatus) bool { return t.State != Completed && begun[DateOf(t.Name)] })
}
