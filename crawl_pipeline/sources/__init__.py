"""Where the items come from: the list file, the rules file, and their checks."""
