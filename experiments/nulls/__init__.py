"""Batteries of true nulls. A model maps a generator to the arguments of a test.

Each battery has two halves. The tests were developed on `SEEN`, and `UNSEEN` was kept aside.
"""
