"""The editors' spreadsheet, turned into the pages of a list."""
