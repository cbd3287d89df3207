"""The cash check: did the money that the events speak of reach those people?"""
