"""What runs in every simulated run, and not only in a trial."""
