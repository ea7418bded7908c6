"""Files and named data sets → texts or events → sparse counts."""
