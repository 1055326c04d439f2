"""Values, in floating point. No verdict depends on anything here."""
