"""`python -m ssepipe`."""

from ssepipe.cli import main

main()
