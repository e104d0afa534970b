"""The benchmark's sections. Each gives some rows of the table."""
