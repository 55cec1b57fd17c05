"""Each command's flags, in a file for each kind of work. A command calls one function of the API, and prints."""
