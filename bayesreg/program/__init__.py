"""Any NumPyro program: the roles of its sites, and what follows from its distributions."""
