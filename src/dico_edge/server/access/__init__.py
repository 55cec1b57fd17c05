"""Who may do what: the checks on every request, signing in, and the rule of each route."""
