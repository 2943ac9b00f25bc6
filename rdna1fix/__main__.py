"""`python -m rdna1fix`."""

from rdna1fix.cli.main import main

if __name__ == "__main__":
    main()
