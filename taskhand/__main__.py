"""`python -m taskhand`."""

from taskhand.cli import main

if __name__ == "__main__":
    main()
