"""From the published tables to a page, or to a few lines of status."""
