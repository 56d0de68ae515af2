"""Learn when each page publishes, and fetch it accordingly. README.md here explains how."""
