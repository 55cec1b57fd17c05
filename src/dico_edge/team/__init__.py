"""Working as a team: users and their passwords, and a site's rules for what may be searched for."""
