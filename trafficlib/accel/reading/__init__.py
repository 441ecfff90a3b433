"""From NGSIM's files and users' tables to clean tracks."""
