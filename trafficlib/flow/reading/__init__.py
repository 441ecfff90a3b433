"""From PeMS's files, arrays and users' tables to clean rows."""
