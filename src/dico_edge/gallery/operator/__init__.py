"""What operators add to a gallery: cases, captions and alerts, and the audit log of their work."""
