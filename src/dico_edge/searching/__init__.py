"""From a request to ranked hits, with what was covered and why each matched."""
