"""Users' files, named data sets, and the files that results go to."""
