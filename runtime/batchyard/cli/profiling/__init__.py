"""sh5util, seff and `batchyard report job`. They read users' files, so they run in the user's own process."""
