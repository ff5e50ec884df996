"""Where users' tables come from: files and data frames."""
