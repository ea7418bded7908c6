"""Patient records → event sequences and labels; medical literature → a corpus over the same events."""
