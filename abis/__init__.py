"""Event ABIs and deployment presets."""
