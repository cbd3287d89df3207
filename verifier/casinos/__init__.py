"""The casinos that come with countroom."""
