package table

// Progress says how far the loading of a table has come. [OnRestore],
// stream.OnRestore and postgres.Config.OnSnapshot all report in this form.
type Progress struct {
	Table string
	// Partition is -1 where the figures are of the whole table.
	Partition int
	// Done and Total count a restore's offsets, or a snapshot's rows. A restore's
	// Total can rise on the way. A snapshot's is an estimate, which Done may pass,
	// and zero if there is none.
	Done, Total int64
	// Finished is set in the last report of a load that has succeeded.
	Finished bool
}

// A reporter passes one restore's progress on, if anyone has asked for it.
type reporter struct {
	to  func(Progress) // may be nil
	now Progress
}

func (c config) reporter(table string) *reporter {
	return &reporter{c.onRestore, Progress{Table: table, Partition: -1}}
}

func (r *reporter) reach(done, total int64) {
	if r.now.Done, r.now.Total = done, total; r.to != nil {
		r.to(r.now)
	}
}

func (r *reporter) finish() {
	r.now.Finished = true
	r.reach(r.now.Done, r.now.Total)
}
