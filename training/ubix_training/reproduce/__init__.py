"""The experiments of the two papers, each as one command."""
