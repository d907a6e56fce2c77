"""Prometheus remote write 1.0. Imported only when ROCREADY_REMOTE_WRITE_URL is set."""
