"""Where live footage comes from: streams, a program's own frames, and folders that a recorder fills."""
