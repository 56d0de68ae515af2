"""What every layer uses: the clock, errors and wording."""
