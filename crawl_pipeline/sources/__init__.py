"""Where the items come from: the list file, its checks, and the Corpus API."""
