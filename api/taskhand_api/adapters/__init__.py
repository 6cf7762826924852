"""Other people's protocols, each a thin translation to and from jobs and their events."""
