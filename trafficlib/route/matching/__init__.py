"""Map matching, and the matched trips that the lake keeps."""
