"""What `plugboard run` needs: a gateway, a key, a choice of models, and each client's settings."""
