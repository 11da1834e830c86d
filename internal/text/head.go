package text

// Head is a writer that keeps the first Limit bytes of a program's output, and discards the rest.
type Head struct {
	Limit int
	kept  []byte
}

func (h *Head) Write(p []byte) (int, error) {
	h.kept = append(h.kept, p[:min(len(p), h.Limit-len(h.kept))]...)
	return len(p), nil
}

func (h *Head) String() string { return string(h.kept) }
