"""Writing what the searches found as certificates, for the checker in `certificates/`."""
