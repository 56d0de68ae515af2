"""Answers for people. They ask the tick's own steps, take no lease and write nothing."""
