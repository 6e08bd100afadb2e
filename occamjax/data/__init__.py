"""From a user's table to literals and packed bits."""
