"""How both engines bring each user's rows together for a `MapUsers` step, with Arrow alone.

Tables that are stored in order of user are read in ranges of users. All others are shuffled.
"""
