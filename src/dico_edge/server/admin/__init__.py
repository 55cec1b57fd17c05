"""The routes for admins: users, the audit log, erasure, and cameras' masks and zones."""
