package console

// Streams returns how many watches and scans are open.
func Streams(c *Console) int { return len(c.streams) }
