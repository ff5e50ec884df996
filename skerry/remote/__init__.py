"""PostgreSQL and S3, as sources of rows and as destinations of the published tables."""
