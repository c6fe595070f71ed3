"""One file a method: its formula over Gram operators, and its result."""
