"""From a feature vector to its weights and its grade."""
