"""Changing the list: importing the editors' spreadsheet, and `diff`. A tick uses none of it."""
