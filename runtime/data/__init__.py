"""Arrays, photos and datasets: reading them, and measuring how far apart they are."""
