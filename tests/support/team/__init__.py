"""Three simulated annotators and a simulated admin on one project, and an account of what reached whom."""
