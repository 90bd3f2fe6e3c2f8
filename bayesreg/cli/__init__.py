"""The `bayesreg` command."""
