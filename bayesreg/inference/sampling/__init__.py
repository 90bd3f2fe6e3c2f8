"""The exact posterior, by Hamiltonian Monte Carlo."""
