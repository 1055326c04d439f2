"""Reading and writing models in other tools' formats."""
