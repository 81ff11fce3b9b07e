"""What each user of a site has reported, which counts for them before it counts for others."""
