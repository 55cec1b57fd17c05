"""Pictures, boxes and resizing."""
