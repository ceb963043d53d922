"""What can be done with a saved run: diagnose, record and export."""
