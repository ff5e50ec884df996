"""Pure functions for the nights: tracking, alarms, when to retrain, and the verdict."""
