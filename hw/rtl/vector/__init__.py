"""The vector unit: every layer that keeps channels apart."""
