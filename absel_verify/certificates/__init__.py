"""The format of certificates, the checker that reads them, and the export to Coq.

Nothing here imports the search code: the checker works out all that it needs from the model.
"""
