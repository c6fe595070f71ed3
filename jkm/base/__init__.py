"""What every layer shares: pytrees, dtypes, input conversion and the report of failures."""
