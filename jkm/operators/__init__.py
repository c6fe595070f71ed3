"""The Gram operator in its three forms, and the planner that chooses among them."""
