"""`python -m einloom` is the `einloom` command."""

from einloom.cli import main

main()
