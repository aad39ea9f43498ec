package store

import "context"

var (
	getScript  = newScript("get")
	listScript = newScript("list")
)

// Found is a message and where it stands.
type Found struct {
	Message
	State     string
	Consumer  string // if it is running
	Started   int64  // likewise
	Successor string // the ID of its replacement, if it was replaced while running
}

// parseFound reads what the prelude's describe gives.
func parseFound(parts []string) Found {
	found := Found{State: parts[0], Consumer: parts[3], Successor: parts[4], Started: parseScore(parts[5])}
	found.decode([]byte(parts[1]), []byte(parts[2]))
	return found
}

// Get reads a live message by key, or any message by ID. Its state may be Absent.
func (s *Shard) Get(ctx context.Context, ref Ref) (Found, error) {
	parts, err := s.run(ctx, getScript, s.revision, ref.Key, ref.ID).StringSlice()
	if len(parts) == 0 {
		return Found{State: Absent}, err
	}
	return parseFound(parts), nil
}

// List reads up to limit messages in a state, after a cursor. The next cursor is "" at the end.
func (s *Shard) List(ctx context.Context, state string, limit int, cursor string) (page []Found, next string, err error) {
	reply, err := s.run(ctx, listScript, s.revision, state, limit, cursor).Slice()
	if err != nil {
		return nil, "", err
	}
	for _, message := range reply[1:] {
		page = append(page, parseFound(elements[string](message)))
	}
	next, _ = reply[0].(string)
	return page, next, nil
}
