"""What each user, account and QOS holds and has used, and which jobs wait for room under their limits."""
