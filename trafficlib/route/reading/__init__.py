"""From files of taxi GPS to clean fixes."""
