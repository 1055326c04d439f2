"""Certificates for verdicts, the checker that reads them, and the export to Coq.

Only `writer` knows the search code. The rest works out again, from the model, all that it needs.
"""
