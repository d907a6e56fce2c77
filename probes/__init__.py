"""What is true of this container. Knows nothing of routes, schedules or SaladCloud's API."""
