"""What people touch: commands, configuration, the daemon, reports, alerts, the API and the dashboard."""
