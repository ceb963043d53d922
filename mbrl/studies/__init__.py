"""Many runs: the study file and its launchers."""
