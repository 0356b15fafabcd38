"""What metrics, traces and the dashboard are made from."""
