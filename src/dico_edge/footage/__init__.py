"""From files and streams to tracked people."""
