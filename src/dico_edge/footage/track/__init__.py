"""Following detected people from frame to frame, and choosing their crops."""
