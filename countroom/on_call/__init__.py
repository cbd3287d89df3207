"""For whoever is on call: incidents, alerts and the daemon's health."""
