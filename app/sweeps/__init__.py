"""Running a case over many values, and searching for the best."""
