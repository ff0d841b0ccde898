"""The Rx machinery: stages, and what a subscription shares with its source."""
