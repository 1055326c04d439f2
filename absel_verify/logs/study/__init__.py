"""`classify`, `suggest` and `cost` on a log: which features matter, and what they are worth."""
