"""`python -m bayesreg` is the `bayesreg` command."""

from bayesreg.cli.main import main

raise SystemExit(main())
