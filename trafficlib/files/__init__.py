"""From the files people have to typed columns, and from tables back to files."""
